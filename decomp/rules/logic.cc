// The rules of ops/logic.yaml.
#include "decomp/rules.gen.h"

namespace canela::decomp::rules {
namespace {

// Paddle takes floats that are closer than this to be equal.
constexpr double kEqualWithin = 1e-15;

Value never(Value x) { return filled(x.graph(), x.shape(), std::int64_t{0}, boolean); }

int bits_in(Value x) { return static_cast<int>(8 * size_of(x.dtype())); }
Value is_proper_shift(Value amount) { return (amount >= 0) & (amount < bits_in(amount)); }

}  // namespace

Value equal(Value x, Value y) {
  return is_float(x.dtype()) ? eq(x, y) | (prim::abs(x - y) < kEqualWithin) : eq(x, y);
}

Value not_equal(Value x, Value y) { return is_float(x.dtype()) ? ~equal(x, y) : ne(x, y); }
Value less_than(Value x, Value y) { return x < y; }
Value less_equal(Value x, Value y) { return x <= y; }
Value greater_than(Value x, Value y) { return x > y; }
Value greater_equal(Value x, Value y) { return x >= y; }

Value isnan(Value x) { return ne(x, x); }
Value isinf(Value x) { return is_float(x.dtype()) ? eq(prim::abs(x), kInfinity) : never(x); }
Value isfinite(Value x) { return is_float(x.dtype()) ? prim::abs(x) < kInfinity : ~never(x); }

Value isclose(Value x, Value y, Value rtol, Value atol, bool equal_nan) {
  const Value allowed = as(as(atol, f64) + as(rtol, f64) * as(prim::abs(y), f64), x.dtype());
  const Value close = eq(x, y) | (prim::abs(x - y) <= allowed);
  return equal_nan ? close | (isnan(x) & isnan(y)) : close;
}

Value allclose(Value x, Value y, Value rtol, Value atol, bool equal_nan) {
  require_same_dtype(x, y);
  require_shape(y, x.shape(), "y");
  const DType dtype = is_float(x.dtype()) ? widened(x.dtype()) : f64;
  return all(isclose(as(x, dtype), as(y, dtype), rtol, atol, equal_nan), {}, false);
}

// Compares what the two have in common, so that unequal sizes need no guard.
Value equal_all(Value x, Value y) {
  Graph& graph = x.graph();
  Value same = prim::scalar(graph, std::int64_t{x.rank() == y.rank()}, boolean);
  if (x.rank() != y.rank()) return same;
  for (std::size_t axis = 0; axis < x.rank(); ++axis) {
    same = same & eq(size_value(graph, x.size(axis) - y.size(axis)), 0);
    const Dim common = ir::min(x.size(axis), y.size(axis));
    x = slice_along(x, axis, 0, common);
    y = slice_along(y, axis, 0, common);
  }
  if (x.dtype() == y.dtype()) return same & all(equal(x, y), {}, false);
  // Paddle looks at the dtypes only if it has elements to compare.
  return checked(same, ~same | is_empty(x),
                 fmt::format("expected operands of one dtype, got {} and {}", name_of(x.dtype()),
                             name_of(y.dtype())));
}

Value is_empty(Value x) { return eq(numel(x), 0); }

Value logical_and(Value x, Value y) { return as(x, boolean) & as(y, boolean); }
Value logical_or(Value x, Value y) { return as(x, boolean) | as(y, boolean); }
Value logical_xor(Value x, Value y) { return as(x, boolean) ^ as(y, boolean); }
Value logical_not(Value x) { return ~as(x, boolean); }
Value bitwise_and(Value x, Value y) { return x & y; }
Value bitwise_or(Value x, Value y) { return x | y; }
Value bitwise_xor(Value x, Value y) { return x ^ y; }
Value bitwise_not(Value x) { return ~x; }

Value bitwise_left_shift(Value x, Value y) { return select(is_proper_shift(y), x << y, 0); }

Value bitwise_right_shift(Value x, Value y, bool is_arithmetic) {
  const Value is_proper = is_proper_shift(y);
  if (ir::is_unsigned(x.dtype())) return select(is_proper, x >> y, 0);
  const int sign_bit = bits_in(x) - 1;
  if (is_arithmetic) return x >> select(is_proper, y, sign_bit);
  const Value sign_copies = (((x >> sign_bit) << sign_bit) >> y) << 1;
  return select(is_proper, (x >> y) ^ sign_copies, 0);
}

Value where(Value condition, Value x, Value y) {
  const DType dtype = promoted_dtype({x, y});
  return select(condition, as(x, dtype), as(y, dtype));
}

Value masked_fill(Value x, Value mask, Value value) {
  return select(as(mask, boolean), as(value, x.dtype()), x);
}

Value multiplex(const Values& inputs, Value index) {
  if (inputs.empty()) fail("expected at least one input, got none");
  Value chosen = inputs.front();
  require_min_rank(chosen, 2, "inputs");
  require_shape(index, {chosen.size(0), 1}, "index");
  const std::int64_t count = std::ssize(inputs);
  const Value which =
      reshaped(indices(index, "index"), with_size(Shape(chosen.rank(), 1), 0, chosen.size(0)));
  for (std::int64_t i = 1; i < count; ++i) {
    require_shape(inputs[i], chosen.shape(), "inputs");
    chosen = select(eq(which, i), inputs[i], chosen);
  }
  return checked(chosen, (which >= 0) & (which < count), "expected an index in [0, {})", count);
}

}  // namespace canela::decomp::rules
