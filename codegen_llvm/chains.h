// Runs a contraction and its neighbours band by band, so that what passes between them stays in
// cache: attention with no score matrix, or a depthwise convolution into a pointwise one.
#pragma once

#include "codegen_llvm/choices.h"
#include "codegen_llvm/kernel_ir.h"

namespace canela::cpu {

/// Joins kernels into chains where that pays. Each chain takes the place of its last kernel.
void chain_kernels(KernelProgram& program, const Target& target, const Choices& choices);

}  // namespace canela::cpu
