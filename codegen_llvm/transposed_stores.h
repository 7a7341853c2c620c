// A product or a window whose results are wanted in two orders, such as a feature map that is both
// returned and convolved again. Its vectors can run along one of them only, and scattering the
// other takes up to ten times as long as the product.
#pragma once

#include "codegen_llvm/kernel_ir.h"

namespace canela::cpu {

/// Makes the nest store in the order of its first result, and transposes the others in the kernel's
/// finish step. No reduction may be split afterwards, since that would finish in the same step.
void defer_transposed_stores(KernelProgram& program, fusion::Kernel& kernel, Nest& nest);

}  // namespace canela::cpu
