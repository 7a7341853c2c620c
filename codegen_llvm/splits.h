// Passes that cut a nest apart where it would use threads or memory badly.
#pragma once

#include "codegen_llvm/kernel_ir.h"
#include "codegen_llvm/target/target.h"

namespace canela::cpu {

/// Gives each of the long copies in a nest, such as the parts of a split, a nest of its own.
void separate_copies(const KernelProgram& program, fusion::Kernel& kernel);

/// Splits a reduction that would otherwise use few threads, or stride through memory.
void split_long_reduction(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                          Nest& nest);

}  // namespace canela::cpu
