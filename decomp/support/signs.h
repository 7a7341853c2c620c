// The sign of a size expression, for rules that treat negative numbers differently.
#pragma once

#include "ir/shapes/shape_env.h"

namespace canela::decomp {

/// Whether `dim` has the same sign in nearly every call: it is proved, or follows from the inputs'
/// shapes alone. A guard on it then costs little, and keeps sizes simple. An index or an amount
/// that is read from a tensor may have any sign in the next call.
bool has_steady_sign(const ir::ShapeEnv& shapes, const ir::Dim& dim);

/// 1 where `dim` is negative, else 0. For a steady sign this is a constant, guarded if need be.
ir::Dim is_negative(ir::ShapeEnv& shapes, const ir::Dim& dim);

/// `max(dim, 0)`. For a steady sign this is just `dim` or 0, guarded if need be.
ir::Dim positive_part(ir::ShapeEnv& shapes, const ir::Dim& dim);

}  // namespace canela::decomp
