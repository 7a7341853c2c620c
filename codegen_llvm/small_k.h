// Small-K products, as in a network's first layers. Storing and reloading their sums would take as
// long as making them, so they get the schedule of a window, which finishes results in registers.
#pragma once

#include "codegen_llvm/gemm/product.h"
#include "codegen_llvm/schedule/vectorize.h"

namespace canela::cpu {

/// Lays out the weights of a small-K product along its columns. True if that changed the nest.
bool prepare_small_k(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                     Nest& nest, const Product& product);

/// A candidate only if K is small and the weights are contiguous along the columns.
std::optional<Candidate> small_k_candidate(const KernelProgram& program, const Target& target,
                                           const Nest& nest, const Product& product);
VectorNest apply_small_k(const Target& target, const Nest& nest, const Product& product);

}  // namespace canela::cpu
