#pragma once

#include "driver/debug/profile.h"
#include "driver/pipeline.h"

namespace canela::driver {

/// Adds one run of the plan, which must start at once, to the profile. On a GPU it waits for each
/// step.
runtime::Observer kernel_timer(Profile& profile, const CompiledPhase& phase,
                               const runtime::BoundPlan& plan, Stream stream);

/// Like `kernel_timer`, but logs the time of each step.
runtime::Observer kernel_logger(const CompiledPhase& phase, const runtime::BoundPlan& plan,
                                Stream stream);

}  // namespace canela::driver
