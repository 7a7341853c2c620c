#pragma once

#include "driver/control_flow/plan.h"

namespace canela::driver {

/// Compiles each subprogram for all the types that can reach it, starting from `inputs`, which need
/// no data. A subprogram is left to its first call if its inputs' ranks or dtypes depend on the
/// path taken, or if they are wrong for it.
void compile_subprograms(const FlowPlan& plan, const std::vector<FlowTensor>& inputs);

}  // namespace canela::driver
