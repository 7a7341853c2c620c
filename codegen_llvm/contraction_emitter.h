#pragma once

#include "codegen_llvm/contraction.h"
#include "codegen_llvm/jit.h"
#include "runtime/cpu_plan.h"

namespace canela::cpu {

/// Emits a contraction into an empty module. The launch lacks only its function's address.
runtime::Launch emit_launch(const fusion::KernelProgram& program, const Target& target,
                            const Contraction& contraction, Module& module);

}  // namespace canela::cpu
