// Contractions with too few columns for register tiles, such as a convolution with one filter.
#pragma once

#include "codegen_llvm/target/target.h"
#include "fusion/kernel/kernel.h"

namespace canela::cpu {

/// Lays out their weights in the order of the other operand, so that each result is a sum along
/// whole vectors of both.
void prepare_dot_products(fusion::KernelProgram& program, const Target& target,
                          fusion::Kernel& kernel);

}  // namespace canela::cpu
