// Contractions with too few columns for register tiles, such as a convolution with one filter.
#pragma once

#include "codegen_llvm/kernel_ir.h"
#include "codegen_llvm/target/target.h"

namespace canela::cpu {

/// Lays out the weights in the order of the other operand, so that each result is a sum along
/// whole vectors of both.
void prepare_dot_product(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                         Nest& nest);

}  // namespace canela::cpu
