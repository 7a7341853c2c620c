// The rules of ops/special.yaml.
#include <array>
#include <cmath>
#include <numbers>
#include <ranges>

#include "decomp/autodiff/pullback.h"
#include "decomp/rules.gen.h"

namespace canela::decomp::rules {
namespace {

// The Bernoulli numbers B2, B4, and so on.
constexpr std::array kBernoulli{1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730};
// From here on, Stirling's series with those terms is within 1e-15.
constexpr int kStirlingStart = 10;

// Here the power series of a Bessel function hands over to the asymptotic one, both within 1e-13.
constexpr double kBesselCrossover = 16;
constexpr int kBesselPowerTerms = 30;
constexpr int kBesselAsymptoticTerms = 20;

// Horner's rule. The constant term comes first.
Value polynomial(Value x, const Floats& coefficients) {
  Value sum;
  for (const double coefficient : std::views::reverse(coefficients)) {
    sum = sum ? sum * x + coefficient : prim::scalar(x.graph(), coefficient, x.dtype());
  }
  return sum;
}

// The gamma function at x follows from that at `far`, by reflection and then by recurrence.
struct GammaArgument {
  explicit GammaArgument(Value given)
      : x(as(given, f64)),
        reflected(select(x < 0, 1 - x, x)),
        is_near(reflected < kStirlingStart),
        far(select(is_near, reflected + kStirlingStart, reflected)) {}

  // pi * x, less a multiple of pi.
  Value angle() const { return std::numbers::pi * (x - prim::rint(x)); }

  // The sum of B(k) / divisor(k) / far^(k - 2) over even k.
  template <class Divisor>
  Value series(Divisor divisor) const {
    Floats coefficients(kBernoulli.begin(), kBernoulli.end());
    double k = 0;
    for (double& coefficient : coefficients) coefficient /= divisor(k += 2);
    return polynomial(1 / (far * far), coefficients);
  }

  Value x;
  Value reflected;
  Value is_near;
  Value far;
};

// The modified Bessel function of the first kind, I0 or I1. If `is_scaled`, times exp(-abs(x)).
Value modified_bessel(Value x, int order, bool is_scaled) {
  Floats powers(kBesselPowerTerms, 1);
  for (int k = 1; k < kBesselPowerTerms; ++k) powers[k] = powers[k - 1] / (4 * k * (k + order));
  Floats inverse_powers(kBesselAsymptoticTerms, 1);
  for (int k = 1; k < kBesselAsymptoticTerms; ++k) {
    const int odd = (2 * k) - 1;
    inverse_powers[k] = inverse_powers[k - 1] * ((odd * odd) - (4 * order)) / (8 * k);
  }
  const Value a = prim::abs(as(x, f64));
  Value near = polynomial(a * a, powers);
  if (order == 1) near = near * (0.5 * a);
  Value far = polynomial(1 / a, inverse_powers) / prim::sqrt(2 * std::numbers::pi * a);
  if (is_scaled) {
    near = near * prim::exp(-a);
  } else {
    far = far * prim::exp(a);
  }
  const Value magnitude = as(select(a < kBesselCrossover, near, far), x.dtype());
  return order == 1 ? prim::copysign(magnitude, x) : magnitude;
}

// The derivative of digamma.
Value trigamma(Value x) {
  const GammaArgument z(x);
  Value shift = 1 / (z.reflected * z.reflected);
  for (int i = 1; i < kStirlingStart; ++i) shift = shift + 1 / square(z.reflected + i);
  const Value tail = z.series([](double /*k*/) { return 1.0; }) / z.far;
  const Value positive = (1 + (0.5 + tail) / z.far) / z.far + select(z.is_near, shift, 0);
  const Value pole = square(std::numbers::pi / prim::sin(select(z.x < 0, z.angle(), 1)));
  return as(select(z.x < 0, pole - positive, positive), x.dtype());
}

Value bessel(Value x, int order, bool is_scaled) {
  return with_gradient(modified_bessel(x, order, is_scaled), x, [=](Value g) {
    const Value own = bessel(x, order, is_scaled);
    Value slope = bessel(x, 1 - order, is_scaled);
    if (order == 1) slope = slope - select(eq(x, 0), 0.5, own / select(eq(x, 0), 1, x));
    return g * (is_scaled ? slope - select(x < 0, -own, own) : slope);
  });
}

}  // namespace

Value lgamma(Value x) {
  const GammaArgument z(x);
  Value shift = z.reflected;
  for (int i = 1; i < kStirlingStart; ++i) shift = shift * (z.reflected + i);
  const Value tail = z.series([](double k) { return k * (k - 1); }) / z.far;
  const Value stirling =
      (z.far - 0.5) * (prim::log(z.far) - 1) + (0.5 * (std::log(2 * std::numbers::pi) - 1)) + tail;
  // One logarithm serves both the recurrence and the reflection.
  const Value divisor = select(z.is_near, shift, 1);
  const Value sine = prim::abs(prim::sin(z.angle())) * std::numbers::inv_pi;
  const Value result =
      select(z.x < 0, -stirling, stirling) - prim::log(select(z.x < 0, sine / divisor, divisor));
  return with_gradient(
      select(eq(x, 1) | eq(x, 2), 0, select(isinf(x), kInfinity, as(result, x.dtype()))), x,
      [=](Value g) { return g * digamma(x); });
}

Value digamma(Value x) {
  const GammaArgument z(x);
  // The sum of 1 / (reflected + i) as one fraction.
  Value numerator = prim::scalar(x.graph(), 1.0, f64);
  Value denominator = z.reflected;
  for (int i = 1; i < kStirlingStart; ++i) {
    numerator = numerator * (z.reflected + i) + denominator;
    denominator = denominator * (z.reflected + i);
  }
  const Value tail = z.series([](double k) { return k; }) / z.far;
  const Value positive =
      prim::log(z.far) - (0.5 + tail) / z.far - select(z.is_near, numerator / denominator, 0);
  const Value negative = select(eq(z.angle(), 0), std::numeric_limits<double>::quiet_NaN(),
                                positive - std::numbers::pi / prim::tan(z.angle()));
  return with_gradient(as(select(z.x < 0, negative, positive), x.dtype()), x,
                       [=](Value g) { return g * trigamma(x); });
}

// Winitzki's estimate is good to 2e-3, and each iteration of Halley's method triples the digits.
Value erfinv(Value x) {
  constexpr double kShape = 0.147;
  const Value a = prim::abs(as(x, f64));
  const Value logarithm = prim::log((1 - a) * (1 + a));
  const Value middle = (2 * std::numbers::inv_pi / kShape) + 0.5 * logarithm;
  Value y = prim::sqrt(larger(prim::sqrt(middle * middle - logarithm * (1 / kShape)) - middle, 0));
  for (int left = x.dtype() == f64 ? 3 : 1; left > 0; --left) {
    const Value excess = prim::erf(y) - a;
    y = y - excess / (2 * std::numbers::inv_sqrtpi * prim::exp(-y * y) + y * excess);
  }
  return with_gradient(
      prim::copysign(as(select(a >= 1, kInfinity, y), x.dtype()), x), x,
      [=](Value g) { return g * (0.5 / std::numbers::inv_sqrtpi) * prim::exp(square(erfinv(x))); });
}

Value i0(Value x) { return bessel(x, 0, false); }
Value i0e(Value x) { return bessel(x, 0, true); }
Value i1(Value x) { return bessel(x, 1, false); }
Value i1e(Value x) { return bessel(x, 1, true); }

}  // namespace canela::decomp::rules
