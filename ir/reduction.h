#pragma once

#include <optional>

#include "ir/graph.h"

namespace canela::ir {

/// The binary primitive that a reduction or a contraction folds with. Nothing for any other op.
std::optional<OpKind> combiner_of(OpKind reduction);

/// The binary primitive that the `mode` of a scan or a scatter names. Nothing for "set".
std::optional<OpKind> combiner_named(std::string_view mode);

/// The identity element of `combine`, such as 0 for addition.
Scalar identity_of(OpKind combine, DType dtype);

/// The iteration domain of a reduction or a contraction: its operands' shapes, broadcast together.
Shape reduced_domain(const Operation& reduction);

}  // namespace canela::ir
