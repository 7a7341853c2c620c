// The reverse-mode rule of each primitive. In all of them `g` is the cotangent of the result.
#pragma once

#include "decomp/vocabulary.h"

namespace canela::decomp {

/// The share of `g` that goes to one floating-point operand, counted over all slots. As from a
/// pullback, it may still have to be summed and cast, and null stands for zeros.
Value primitive_gradient(const ir::Node& node, std::size_t operand, Value g);

/// What one gather sends back. With its axes in `order`, the operand is `[b, n, w]` as `rows`, and
/// takes in the `updates` at the `positions`.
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
