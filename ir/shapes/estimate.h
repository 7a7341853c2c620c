#pragma once

#include "ir/shapes/dim.h"
#include "ir/shapes/shape_env.h"

namespace canela::ir {

/// A likely value, for cost models. A symbol counts as its value in `given`, or else as its likely
/// value in `shapes`, or else as a typical size.
double estimate(const Dim& dim, const ShapeEnv* shapes = nullptr, const Bindings* given = nullptr);
/// `estimate` as an integer, clamped to [0, 2^31].
std::int64_t likely_size(const Dim& size, const ShapeEnv& shapes);

}  // namespace canela::ir
