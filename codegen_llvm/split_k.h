// Products whose depth runs down the columns of both operands, as in the gradient of weights.
#pragma once

#include "codegen_llvm/target/target.h"
#include "fusion/kernel/kernel.h"

namespace canela::cpu {

/// Transposes the left operand once where blocks would each pack it, makes the depth one loop, and
/// splits that where the result is too small to share between threads. Unrolls the taps of a
/// depthwise one.
void prepare_deep_products(fusion::KernelProgram& program, const Target& target,
                           fusion::Kernel& kernel);

}  // namespace canela::cpu
