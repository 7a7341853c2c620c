// The rules of ops/math.yaml.
#include <cmath>
#include <numbers>

#include "decomp/autodiff/pullback.h"
#include "decomp/rules.gen.h"

namespace canela::decomp::rules {
namespace {

// Past this, 1 is lost beside x * x even in float64, and the square may overflow float32.
constexpr double kHuge = 1e9;

Value log_of_twice(Value x) { return prim::log(x) + std::numbers::ln2; }

}  // namespace

Value abs(Value x) { return x.dtype() == boolean ? x : prim::abs(x); }
Value sign(Value x) { return select(isnan(x), x, as(x > 0, x.dtype()) - as(x < 0, x.dtype())); }
Value floor(Value x) { return is_float(x.dtype()) ? prim::floor(x) : x; }
Value ceil(Value x) { return is_float(x.dtype()) ? prim::ceil(x) : x; }
Value trunc(Value input) { return is_float(input.dtype()) ? prim::trunc(input) : input; }

Value round(Value x, std::int64_t decimals) {
  if (!is_float(x.dtype())) return x;
  if (decimals == 0) return prim::rint(x);
  const double unit = std::pow(10, std::abs(static_cast<double>(decimals)));
  return decimals > 0 ? prim::rint(x * unit) / unit : prim::rint(x / unit) * unit;
}

Value square(Value x) { return x * x; }
Value reciprocal(Value x) { return 1 / x; }
Value sqrt(Value x) { return prim::sqrt(x); }
Value exp(Value x) { return prim::exp(x); }
Value expm1(Value x) { return prim::expm1(x); }
Value log(Value x) { return prim::log(x); }
Value log1p(Value x) { return prim::log1p(x); }

Value rsqrt(Value x) {
  const Value y = 1 / prim::sqrt(x);
  return with_gradient(y, x, [=](Value g) { return -0.5 * g * y * y * y; });
}

// In float64, so that exact powers give whole numbers, which programs then round.
Value log2(Value x) { return as(prim::log(as(x, f64)) / std::numbers::ln2, x.dtype()); }
Value log10(Value x) { return as(prim::log(as(x, f64)) / std::numbers::ln10, x.dtype()); }

Value logit(Value x, double eps) {
  const Value p = eps == 0 ? x : clamp(x, eps, 1 - eps);
  return prim::log(p / (1 - p));
}

Value erf(Value x) { return prim::erf(x); }
Value sin(Value x) { return prim::sin(x); }
Value cos(Value x) { return prim::cos(x); }
Value tan(Value x) { return prim::tan(x); }
Value asin(Value x) { return prim::asin(x); }
Value acos(Value x) { return prim::acos(x); }
Value atan(Value x) { return binary(prim::atan2, x, 1); }
Value sinh(Value x) { return prim::sinh(x); }
Value cosh(Value x) { return prim::cosh(x); }
Value tanh(Value x) { return prim::tanh(x); }

Value asinh(Value x) {
  const Value a = prim::abs(x);
  const Value moderate = prim::log1p(a + a * a / (1 + prim::sqrt(1 + a * a)));
  return with_gradient(prim::copysign(select(a > kHuge, log_of_twice(a), moderate), x), x,
                       [=](Value g) { return g * rsqrt(1 + x * x); });
}

Value acosh(Value x) {
  const Value moderate = prim::log1p(x - 1 + prim::sqrt(x - 1) * prim::sqrt(x + 1));
  return with_gradient(select(x > kHuge, log_of_twice(x), moderate), x,
                       [=](Value g) { return g * rsqrt((x - 1) * (x + 1)); });
}

Value atanh(Value x) {
  const Value a = prim::abs(x);
  return with_gradient(prim::copysign(0.5 * prim::log1p(2 * a / (1 - a)), x), x,
                       [=](Value g) { return g / ((1 - x) * (1 + x)); });
}

Value angle(Value x) { return select(isnan(x), x, as(x < 0, x.dtype()) * std::numbers::pi); }
Value conj(Value x) { return x; }

}  // namespace canela::decomp::rules
