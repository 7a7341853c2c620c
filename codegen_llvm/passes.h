// The CPU's own passes on the kernel IR.
#pragma once

#include "codegen_llvm/choices.h"
#include "codegen_llvm/gemm/product.h"
#include "codegen_llvm/kernel_ir.h"
#include "codegen_llvm/target/target.h"

namespace canela::cpu {

/// Fuses primitives and runs the passes below, which gives kernels that are ready for
/// `schedule_launches`. Unless `updates_in_place`, no kernel overwrites an input.
std::unique_ptr<KernelProgram> make_kernels(const ir::Graph& primitives, const Target& target,
                                            const Choices& choices, bool updates_in_place);

/// For a product whose columns are several short indices, as before a pixel shuffle. Makes them
/// one. True if the epilogue had to become the kernel's finish step for that, so that nothing more
/// may be put there.
bool merge_columns(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                   Nest& nest);

/// For a product of a few rows, which reads its right operand in place in whole panels. Gives the
/// columns that are left over a nest of their own.
void separate_ragged_columns(KernelProgram& program, const Target& target, fusion::Kernel& kernel);

/// For a product whose depth runs down the columns of both operands, as in the gradient of weights.
/// Transposes the left operand once where blocks would each pack it, makes the depth one loop, and
/// splits that (split-K) where the result is too small to share between threads. Any other product
/// with a very small result is split too.
void prepare_split_k(KernelProgram& program, fusion::Kernel& kernel, Nest& nest,
                     const Product& product);

/// For the gradient of a depthwise filter, which has a sum for each channel and tap. A row of taps
/// then shares the loads of the factor that does not slide.
void unroll_taps(KernelProgram& program, Nest& nest);

/// For a contraction with too few columns for register tiles, as a convolution with one filter has.
/// Lays out the weights in the order of the other operand, so that each result is a sum along
/// whole vectors of both. A few rows are taken in turn, while the other operand's is in cache.
void prepare_dot_product(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                         Nest& nest);

/// Gives each of the long copies in a nest, such as the parts of a split, a nest of its own.
void separate_copies(const KernelProgram& program, fusion::Kernel& kernel);

/// Splits a reduction that would otherwise use few threads, or stride through memory.
void split_long_reduction(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                          Nest& nest);

/// Gives a contraction or a window two stages: one that sums into a local buffer, and its whole
/// epilogue.
void separate_epilogue(KernelProgram& program, Nest& nest);

/// A product or a window may have results in two orders, such as a feature map that is returned
/// and also convolved again. Scattering one takes up to ten times as long as the product. So this
/// stores in the order of the first result, and transposes the others in the kernel's finish step.
/// So it does with a single result whose channels would evict each other from the cache.
/// No reduction may be split afterwards, since that would finish in the same step.
void defer_transposed_stores(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                             Nest& nest);

/// Where it pays, runs a contraction and its neighbours band by band, so that what passes between
/// them stays in cache, as the scores of attention do. Each chain takes the place of its last
/// kernel.
void chain_kernels(KernelProgram& program, const Target& target, const Choices& choices);

}  // namespace canela::cpu
