// The rules of ops/activation.yaml.
#include <numbers>

#include "decomp/autodiff/pullback.h"
#include "decomp/rules.gen.h"
#include "decomp/support/softmax.h"

namespace canela::decomp::rules {
namespace {

// A product rather than a select, as in Paddle, so that an infinity gives NaN.
Value only_where(Value condition, Value x) { return as(condition, x.dtype()) * x; }

// A clamp whose gradient is 0 at either bound.
Value saturated(Value x, double low, double high) {
  const Value y = clamp(x, low, high);
  return with_gradient(y, x, [=](Value g) { return select((y > low) & (y < high), g, 0); });
}

// The unused branch may overflow, so its gradient is selected away and not multiplied by 0.
Value exponential_below_zero(Value x, double alpha, double width) {
  const Value growth = prim::exp(width == 1 ? x : x / width);
  return with_gradient(select(x > 0, x, alpha * (growth - 1)), x,
                       [=](Value g) { return select(x > 0, g, g * (alpha / width) * growth); });
}

}  // namespace

// Paddle's relu takes NaN to 0.
Value relu(Value x) {
  const Value y = select(x > 0, x, 0);
  return with_gradient(y, x, [=](Value g) { return select(y > 0, g, 0); });
}

Value relu6(Value x) { return saturated(x, 0, 6); }

Value leaky_relu(Value x, double negative_slope) {
  return with_gradient(select(x > 0, x, x * negative_slope), x,
                       [=](Value g) { return select(x < 0, g * negative_slope, g); });
}

Value prelu(Value x, Value alpha, const std::string& data_format, const std::string& mode) {
  Value slope;
  if (mode == "all") {
    slope = only_element(alpha, "'alpha'");
  } else if (mode == "channel") {
    require_min_rank(x, 2, "x");
    const std::size_t channels = is_channels_last(data_format) ? x.rank() - 1 : 1;
    slope = along_axis(reshaped(alpha, {alpha.numel()}), x, channels, "alpha");
  } else if (mode == "element") {
    require_min_rank(x, 1, "x");
    slope = reshaped(alpha, with_size(x.shape(), 0, 1));
  } else {
    unsupported("the mode '{}'", mode);
  }
  return select(x > 0, x, x * slope);
}

Value elu(Value x, double alpha) { return exponential_below_zero(x, alpha, 1); }
Value celu(Value x, double alpha) { return exponential_below_zero(x, alpha, alpha); }
Value selu(Value x, double scale, double alpha) { return scale * elu(x, alpha); }

Value gelu(Value x, bool approximate) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  if (!approximate) return 0.5 * x * (1 + prim::erf(x * (1 / sqrt2)));
  return 0.5 * x * (1 + prim::tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * (x * x * x))));
}

Value sigmoid(Value x) { return prim::sigmoid(x); }
Value logsigmoid(Value x) { return smaller(x, 0) - prim::log(1 + prim::exp(-prim::abs(x))); }
Value silu(Value x) { return x * prim::sigmoid(x); }
Value swish(Value x) { return silu(x); }

Value swiglu(Value x, Value y) {
  if (y) return silu(x) * y;
  const Values halves = split_with_num(x, 2, -1);
  return silu(halves[0]) * halves[1];
}

Value softplus(Value x, double beta, double threshold) {
  const Value scaled = beta == 1 ? x : x * beta;
  const Value smooth = prim::log(1 + prim::exp(scaled));
  return with_gradient(
      select(scaled > threshold, x, beta == 1 ? smooth : smooth / beta), x,
      [=](Value g) { return select(scaled > threshold, g, g * prim::sigmoid(scaled)); });
}

Value mish(Value x, double lambda) { return x * prim::tanh(softplus(x, 1, lambda)); }
Value softsign(Value x) { return x / (1 + prim::abs(x)); }
Value stanh(Value x, double scale_a, double scale_b) { return scale_b * prim::tanh(scale_a * x); }
Value tanh_shrink(Value x) { return x - prim::tanh(x); }

Value hardsigmoid(Value x, double slope, double offset) {
  return saturated(x * slope + offset, 0, 1);
}

Value hardswish(Value x) {
  return with_gradient(clamp(x + 3, 0, 6) * x * (1.0 / 6), x, [=](Value g) {
    return select(x <= -3, 0, select(x >= 3, g, g * (x * (1.0 / 3) + 0.5)));
  });
}

Value hardtanh(Value x, double t_min, double t_max) { return saturated(x, t_min, t_max); }
Value hardshrink(Value x, double threshold) { return select(prim::abs(x) < threshold, 0, x); }

Value softshrink(Value x, double threshold) {
  return only_where(x > threshold, x - threshold) + only_where(x < -threshold, x + threshold);
}

Value thresholded_relu(Value x, double threshold, double value) {
  return only_where(x > threshold, x) + as(x <= threshold, x.dtype()) * value;
}

Value softmax(Value x, std::int64_t axis) { return Softmax(x, axis).probabilities(); }

Value log_softmax(Value x, std::int64_t axis) {
  const Value y = Softmax(x, axis).log_probability(x);
  const Ints axes = reduction_axes({axis}, x.rank());
  return with_gradient(y, x, [=](Value g) { return g - prim::exp(y) * sum_over(g, axes); });
}

}  // namespace canela::decomp::rules
