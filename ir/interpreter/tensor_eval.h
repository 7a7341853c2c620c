#pragma once

#include <span>

#include "ir/graph.h"

namespace canela::ir {

/// Computes a primitive into `result`, which has its shape. The arithmetic
/// follows the dtypes of the tensors, which may be wider than those in the graph.
void evaluate_into(const Tensor& result, const Operation& operation,
                   std::span<const Tensor> operands, const Bindings& bindings);

/// A copy, converted as by `prim.cast`.
Tensor copy_as(const Tensor& tensor, DType dtype);

}  // namespace canela::ir
