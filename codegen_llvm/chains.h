// Runs a contraction and its neighbours band by band, so that what passes between them stays in
// cache: attention with no score matrix, or a depthwise convolution into a pointwise one.
#pragma once

#include "codegen_llvm/target/target.h"
#include "fusion/kernel/kernel.h"

namespace canela::cpu {

/// Joins the kernels for which that pays. Each chain takes the place of its last kernel.
/// With a `forced_band`, all do that may, and their bands have that size.
void chain_kernels(fusion::KernelProgram& program, const Target& target, std::int64_t forced_band);

}  // namespace canela::cpu
