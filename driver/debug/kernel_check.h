#pragma once

#include "driver/pipeline.h"
#include "runtime/plan.h"

namespace canela::driver {

/// Watches one call. It gives each kernel's real operands to the interpreter, and at the first
/// kernel that disagrees saves that kernel as text IR and throws.
runtime::Observer kernel_check(const CompiledPhase& phase, const runtime::BoundPlan& plan,
                               Stream stream);

}  // namespace canela::driver
