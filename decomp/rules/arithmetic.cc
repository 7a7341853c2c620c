// The rules of ops/arithmetic.yaml.
#include <algorithm>
#include <cmath>
#include <limits>

#include "decomp/autodiff/pullback.h"
#include "decomp/rules.gen.h"
#include "decomp/symbolic_values.h"

namespace canela::decomp::rules {
namespace {

// Each multiplication rounds, so higher powers are left to prim.pow.
constexpr double kLargestMultipliedPower = 8;

Value by_squaring(Value x, std::int64_t exponent) {
  if (exponent == 0) return filled(x.graph(), x.shape(), std::int64_t{1}, x.dtype());
  if (exponent == 1) return x;
  const Value root = by_squaring(x, exponent / 2);
  return exponent % 2 == 0 ? root * root : root * root * x;
}

Value raised(Value x, double exponent) {
  const double magnitude = std::abs(exponent);
  Value power;
  if (magnitude == 0.5) {
    // Unlike sqrt, pow takes -0 to 0 and -inf to inf.
    power = select(eq(x, -kInfinity), kInfinity, prim::abs(prim::sqrt(x)));
  } else if (magnitude <= kLargestMultipliedPower && magnitude == std::trunc(magnitude)) {
    power = by_squaring(x, static_cast<std::int64_t>(magnitude));
  } else {
    return binary(prim::pow, x, exponent);
  }
  return exponent < 0 ? 1 / power : power;
}

Value float_power(Value x, double exponent) {
  return with_gradient(raised(x, exponent), x, [=](Value g) {
    return exponent == 0 ? Value() : g * exponent * float_power(x, exponent - 1);
  });
}

// Where a division that rounds towards zero is one above the floor.
Value rounded_up(Value remainder, Value divisor) {
  return ne(remainder, 0) & ((remainder < 0) ^ (divisor < 0));
}

// `nextafter` in floating-point arithmetic: adding just over half an ULP rounds to the neighbour.
// Tiny numbers are scaled up first, so that this increment does not underflow.
template <class Float>
Value neighbour(Value x, Value y) {
  using Limits = std::numeric_limits<Float>;
  constexpr double kEpsilon = Limits::epsilon();
  constexpr double kBoost = 0x1p60;
  const Value is_tiny = prim::abs(x) < 2 * kBoost * Limits::min();
  const Value scaled = select(is_tiny, x * kBoost, x);
  const Value step =
      larger(prim::abs(scaled) * (kEpsilon / 2 * (1 + kEpsilon)), Limits::denorm_min() * kBoost);
  const Value moved = select(x < y, scaled + step, scaled - step);
  const Value next = select(isinf(x), Limits::max(), select(is_tiny, moved / kBoost, moved));
  const Value signed_next = prim::copysign(next, select(eq(x, 0), y, x));
  return select(eq(x, y) | isnan(y), y, signed_next);
}

}  // namespace

Value add(Value x, Value y) { return x.dtype() == boolean ? x | y : x + y; }
Value subtract(Value x, Value y) { return x - y; }
Value multiply(Value x, Value y) { return x.dtype() == boolean ? x & y : x * y; }
Value divide(Value x, Value y) { return x / y; }
Value maximum(Value x, Value y) { return larger(x, y); }
Value minimum(Value x, Value y) { return smaller(x, y); }
Value fmax(Value x, Value y) { return select(ne(x, x) | (x < y), y, x); }
Value fmin(Value x, Value y) { return select(ne(x, x) | (y < x), y, x); }
Value heaviside(Value x, Value y) { return select(eq(x, 0), y, as(x > 0, x.dtype())); }

Value atan2(Value x, Value y) {
  return is_float(x.dtype()) ? binary(prim::atan2, x, y) : atan2(as(x, f64), as(y, f64));
}

Value copysign(Value x, Value y) {
  if (x.dtype() == boolean) return broadcast_together({x, y}).front();
  return is_float(x.dtype()) ? binary(prim::copysign, x, y) : select(y < 0, -abs(x), abs(x));
}

Value floor_divide(Value x, Value y) {
  const Value rest = x % y;
  const Value excess = as(rounded_up(rest, y), x.dtype());
  if (!is_float(x.dtype())) return x / y - excess;
  // Taking the remainder off first keeps 1.0 // 0.1 at 9.
  const Value quotient = (x - rest) / y - excess;
  const Value whole = prim::floor(quotient);
  const Value nearest = select(quotient - whole > 0.5, whole + 1, whole);
  return detached(
      select(eq(y, 0), x / y, select(eq(quotient, 0), binary(prim::copysign, 0, x / y), nearest)));
}

Value remainder(Value x, Value y) {
  const Value rest = x % y;
  return select(rounded_up(rest, y), rest + y, rest);
}

Value pow(Value x, Scalar y) {
  const double exponent = ir::as_double(y);
  if (is_float(x.dtype())) return float_power(x, exponent);
  if (!(std::abs(exponent) < 0x1p62)) unsupported("an integer to the power {}", exponent);
  if (exponent <= -1) {
    return as(elementwise_pow(as(x, i64), prim::scalar(x.graph(), exponent, i64)), x.dtype());
  }
  return by_squaring(x, static_cast<std::int64_t>(exponent));
}

Value elementwise_pow(Value x, Value y) {
  if (!is_float(x.dtype())) {
    const Value power = as(prim::rint(elementwise_pow(as(x, f64), as(y, f64))), x.dtype());
    // No integer holds infinity, and Paddle gives 0 in its place.
    return select(eq(x, 0) & (y < 0), 0, power);
  }
  const auto exponent = uniform_value(y);
  if (!exponent) return binary(prim::pow, x, y);
  return broadcast_together({float_power(x, ir::as_double(*exponent)), y}).front();
}

Value scale(Value x, Value scale, double bias, bool bias_after_scale) {
  const Value factor = as(scale, x.dtype());
  const auto scaled = [&](Value v) {
    return is_always(factor, 1) ? v : multiply(v, detached(factor));
  };
  // Adding a floating-point 0 stays: it turns -0 into 0.
  const auto shifted = [&](Value v) {
    if (bias == 0 && !is_float(v.dtype())) return v;
    return add(v, prim::scalar(v.graph(), bias, v.dtype()));
  };
  return bias_after_scale ? shifted(scaled(x)) : scaled(shifted(x));
}

Value add_n(const Values& inputs) {
  Value total = inputs.front();
  for (std::size_t i = 1; i < inputs.size(); ++i) {
    if (std::min(total.rank(), inputs[i].rank()) > 0) {
      require_shape(inputs[i], total.shape(), "inputs");
    } else {
      shapes(total).require_equal(total.numel() * inputs[i].numel(), 1,
                                  "the number of elements beside a 0-D tensor in 'inputs'");
    }
    total = add(total, inputs[i]);
  }
  return total;
}

Value lerp(Value x, Value y, Value weight) { return x + weight * (y - x); }

Value clip(Value x, Value min, Value max) {
  const auto low = uniform_value(min);
  const auto high = uniform_value(max);
  min = as(min, x.dtype());
  max = as(max, x.dtype());
  if (!low || !high) {
    min = checked(min, min <= max, "expected min <= max");
  } else if (!(ir::as_double(*low) <= ir::as_double(*high))) {
    fail("expected min <= max, got {} and {}", ir::as_double(*low), ir::as_double(*high));
  }
  const Value y = clamp(x, min, max);
  // The gradient passes at the bounds, and none goes to them.
  return with_gradient(y, x, [=](Value g) { return select(eq(x, y), g, 0); });
}

Value trunc_divide(Value x, Value y) { return trunc(x / y); }

Value increment(Value x, double value) {
  return reshaped(only_element(x, "'x'") + value, x.shape());
}

Value nextafter(Value x, Value y) {
  const DType dtype = promoted_dtype({x, y});
  if (dtype == f32) return neighbour<float>(as(x, f32), as(y, f32));
  if (dtype == f64) return neighbour<double>(as(x, f64), as(y, f64));
  unsupported("operands of {}", name_of(dtype));
}

}  // namespace canela::decomp::rules
