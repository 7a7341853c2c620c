#pragma once

#include "ir/shapes/dim.h"
#include "ir/shapes/shape_env.h"

namespace canela::ir {

/// A likely value, for cost models. A symbol counts as its likely value in `shapes`, or else as a
/// typical size.
double estimate(const Dim& dim, const ShapeEnv* shapes = nullptr);
/// The same as a size that a tensor could have.
std::int64_t likely_size(const Dim& size, const ShapeEnv& shapes);

}  // namespace canela::ir
