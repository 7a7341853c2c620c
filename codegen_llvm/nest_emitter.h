#pragma once

#include "codegen_llvm/jit.h"
#include "codegen_llvm/schedule.h"
#include "runtime/cpu_plan.h"

namespace canela::cpu {

/// Emits a scheduled nest into an empty module. The launch lacks only its function's address.
runtime::Launch emit_launch(const fusion::KernelProgram& program, const Target& target,
                            const Schedule& schedule, Module& module);

}  // namespace canela::cpu
