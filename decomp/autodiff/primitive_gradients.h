// The reverse-mode rule of each primitive. In all of them `g` is the cotangent of the result.
#pragma once

#include "decomp/vocabulary.h"

namespace canela::decomp {

/// The vector-Jacobian product for one floating-point operand, numbered over all slots. The caller
/// sums it to the operand's shape and casts it. Null stands for zeros.
Value primitive_gradient(const ir::Node& node, std::size_t operand, Value g);

/// A gather's gradient, as the arguments of a scatter-add. That works on the gather's operand
/// transposed by `order` and reshaped to `rows`, which is `[b, n, w]`.
struct GatherPart {
  Ints order;
  Shape rows;
  Value positions;
  Value updates;
};
GatherPart gather_part(prim::GatherOp gather, Value g);
/// The sum of parts that agree in `order` and `rows`, as one scatter.
Value scattered_back(Value x, const std::vector<GatherPart>& parts);

// The longer rules.
Value slice_gradient(prim::SliceOp slice, Value g);
Value window_gradient(prim::WindowOp window, Value g);
Value scatter_gradient(const ir::Node& scatter, bool is_for_updates, Value g);
Value scan_gradient(const ir::Node& scan, Value g);
Value recurrence_gradient(const ir::Node& node, std::size_t operand, Value g);
Value product_gradient(const ir::Node& product, Value g);

}  // namespace canela::decomp
