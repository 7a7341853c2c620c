#pragma once

#include "ir/dim.h"
#include "ir/shape_env.h"

namespace canela::ir {

/// A likely value, for cost models. A symbol counts as its size in the example call of `shapes`,
/// or else as a typical size.
double estimate(const Dim& dim, const ShapeEnv* shapes = nullptr);

}  // namespace canela::ir
