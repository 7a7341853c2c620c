#pragma once

#include "codegen_llvm/jit.h"
#include "codegen_llvm/schedule.h"
#include "runtime/plan.h"

namespace canela::cpu {

/// The one external function of an emitted module, a runtime::NestFunction.
inline constexpr const char* kNestFunction = "nest";

/// Emits a scheduled nest into an empty module. The launch lacks only its function's address.
runtime::Launch emit_nest(const fusion::KernelProgram& program, const Target& target,
                          const Schedule& schedule, Module& module);

}  // namespace canela::cpu
