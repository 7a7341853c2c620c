// Passes that cut a nest apart where it would use threads or memory badly.
#pragma once

#include "codegen_llvm/target/target.h"
#include "fusion/kernel/kernel.h"

namespace canela::cpu {

/// Gives each of the long copies in a nest, such as the parts of a split, a nest of its own.
void separate_copies(const fusion::KernelProgram& program, fusion::Kernel& kernel);

/// Splits a reduction that would otherwise use few threads, or stride through memory.
void split_long_reduction(fusion::KernelProgram& program, const Target& target,
                          fusion::Kernel& kernel, fusion::Nest& nest);

}  // namespace canela::cpu
