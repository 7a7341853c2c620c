// Products whose depth runs down the columns of both operands, as in the gradient of weights.
#pragma once

#include "codegen_llvm/gemm/product.h"

namespace canela::cpu {

/// Transposes the left operand once where blocks would each pack it, makes the depth one loop, and
/// splits that (split-K) where the result is too small to share between threads.
void prepare_split_k(KernelProgram& program, fusion::Kernel& kernel, Nest& nest,
                     const Product& product);

/// For the gradient of a depthwise filter, which has a sum for each channel and tap. A row of taps
/// then shares the loads of the factor that does not slide.
void unroll_taps(KernelProgram& program, Nest& nest);

}  // namespace canela::cpu
