// The rules of ops/logic.yaml.
#include "decomp/rules.gen.h"

namespace canela::decomp::rules {
namespace {

Value never(Value x) { return filled(x.graph(), x.shape(), std::int64_t{0}, boolean); }

}  // namespace

Value equal(Value x, Value y) { return eq(x, y); }
Value not_equal(Value x, Value y) { return ne(x, y); }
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

Value logical_and(Value x, Value y) { return as(x, boolean) & as(y, boolean); }
Value logical_or(Value x, Value y) { return as(x, boolean) | as(y, boolean); }
Value logical_xor(Value x, Value y) { return as(x, boolean) ^ as(y, boolean); }
Value logical_not(Value x) { return ~as(x, boolean); }
Value bitwise_and(Value x, Value y) { return x & y; }
Value bitwise_or(Value x, Value y) { return x | y; }
Value bitwise_xor(Value x, Value y) { return x ^ y; }
Value bitwise_not(Value x) { return ~x; }

Value where(Value condition, Value x, Value y) {
  const DType dtype = promoted_dtype({x, y});
  return select(condition, as(x, dtype), as(y, dtype));
}

Value masked_fill(Value x, Value mask, Value value) {
  return select(as(mask, boolean), as(value, x.dtype()), x);
}

}  // namespace canela::decomp::rules
