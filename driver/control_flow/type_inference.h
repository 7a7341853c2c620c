#pragma once

#include "driver/control_flow/plan.h"

namespace canela::driver {

/// Compiles each piece for all the types that can reach it, starting from `inputs`, which need no
/// data. A piece is left to its first call if its inputs' ranks or dtypes depend on the path taken,
/// or if they are wrong for it.
void compile_pieces(const FlowPlan& plan, const std::vector<Item>& inputs);

}  // namespace canela::driver
