// What watches the kernels of a call, to check their values or to time them.
#pragma once

#include "driver/debug/profile.h"
#include "driver/pipeline.h"
#include "runtime/plan.h"

namespace canela::driver {

/// Watches one call. It gives each kernel's real operands to the interpreter, and at the first
/// kernel that disagrees saves that kernel as text IR and throws.
runtime::Observer kernel_check(const CompiledPhase& phase, const runtime::BoundPlan& plan,
                               Stream stream);

/// Adds one run of the plan, which must start at once, to the profile. On a GPU it waits for each
/// step.
runtime::Observer kernel_timer(Profile& profile, const CompiledPhase& phase,
                               const runtime::BoundPlan& plan, Stream stream);

/// Like `kernel_timer`, but logs the time of each step.
runtime::Observer kernel_logger(const CompiledPhase& phase, const runtime::BoundPlan& plan,
                                Stream stream);

}  // namespace canela::driver
