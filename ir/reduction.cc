#include "ir/reduction.h"

#include <limits>

#include "ir/error.h"

namespace canela::ir {

std::optional<OpKind> combiner_of(OpKind reduction) {
  switch (reduction) {
    case OpKind::prim_reduce_sum:
    case OpKind::prim_contract:
      return OpKind::prim_add;
    case OpKind::prim_reduce_prod:
      return OpKind::prim_mul;
    case OpKind::prim_reduce_max:
      return OpKind::prim_max;
    case OpKind::prim_reduce_min:
      return OpKind::prim_min;
    default:
      return std::nullopt;
  }
}

std::optional<OpKind> combiner_named(std::string_view mode) {
  if (mode == "add") return OpKind::prim_add;
  if (mode == "mul") return OpKind::prim_mul;
  if (mode == "max") return OpKind::prim_max;
  if (mode == "min") return OpKind::prim_min;
  if (mode != "set") fail("expected the mode set, add, mul, max or min, got '{}'", mode);
  return std::nullopt;
}

Scalar identity_of(OpKind combine, DType dtype) {
  const bool is_max = combine == OpKind::prim_max;
  if (!is_max && combine != OpKind::prim_min) {
    const std::int64_t unit = combine == OpKind::prim_mul ? 1 : 0;
    return is_float(dtype) ? Scalar(static_cast<double>(unit)) : Scalar(unit);
  }
  if (is_float(dtype)) return (is_max ? -1 : 1) * std::numeric_limits<double>::infinity();
  const int bits = dtype == boolean ? 1 : traits_of(dtype).bits;
  if (is_unsigned(dtype)) return is_max ? 0 : (std::int64_t{1} << bits) - 1;
  const std::int64_t highest = std::numeric_limits<std::int64_t>::max() >> (64 - bits);
  return is_max ? -highest - 1 : highest;
}

Shape reduced_domain(const Operation& reduction) {
  const Values operands = reduction.all_operands();
  Shape shape = operands.front().shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) shape[axis] = operands.back().size(axis);
  }
  return shape;
}

}  // namespace canela::ir
