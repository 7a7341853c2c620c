// The rules of ops/normalization.yaml.
#include <algorithm>
#include <optional>
#include <ranges>

#include "decomp/autodiff/pullback.h"
#include "decomp/rules.gen.h"

namespace canela::decomp::rules {
namespace {

// A group of so many channels fills whole vectors by itself.
constexpr std::int64_t kLongGroup = 64;

// The mean over `axes`, in a copy for each of the channels along `member`, which is one of them.
// The large sum then keeps that axis, and so do its users, so they all run along whole pixels.
Value mean_for_each_channel(Value x, Ints axes, std::size_t member) {
  std::erase(axes, member);
  const Value own = mean_over(x, axes);
  const Shape others = spliced(own.shape(), member, 0, {1});
  const Value pairs =
      broadcast_to(reshaped(own, others), with_size(others, member, x.size(member)));
  return reshaped(mean_over(pairs, {static_cast<std::int64_t>(member) + 1}), own.shape());
}

// Whether x is likely to be laid out channels-last, as it is beside a convolution.
bool follows_a_convolution(Value x) {
  return std::ranges::any_of(std::views::reverse(x.graph().nodes()), [&](const ir::Node* node) {
    return node->kind == ir::OpKind::prim_contract && node->result().rank() > x.rank() + 2;
  });
}

// The mean and variance by the two-pass algorithm, so that a large mean does not swamp the
// variance.
struct Moments {
  // With `member`, each channel along that axis gets its own copy of them.
  Moments(Value x, const Ints& axes, std::optional<std::size_t> member = {}) {
    const auto mean_of = [&](Value terms) {
      return member ? mean_for_each_channel(terms, axes, *member) : mean_over(terms, axes);
    };
    mean = mean_of(x);
    centered = x - mean;
    variance = mean_of(centered * centered);
  }

  Value mean;
  Value centered;
  Value variance;
};

// An absent scale or bias leaves x as it is.
Value times(Value x, Value scale) { return scale ? x * scale : x; }
Value plus(Value x, Value bias) { return bias ? x + bias : x; }

// A parameter in the dtype of `like`, laid along its axes from `first` to before `end`.
Value parameter(Value vector, Value like, std::size_t first, std::size_t end,
                std::string_view name) {
  if (!vector) return {};
  Shape shape(like.rank(), 1);
  for (std::size_t axis = first; axis < end; ++axis) shape[axis] = like.size(axis);
  shapes(like).require_equal(vector.numel(), ir::product(shape),
                             fmt::format("the length of '{}'", name));
  return reshaped(as(vector, like.dtype()), shape);
}

// `y`, which is `centered * inverse * scale + bias`, with a gradient that takes two sums over x.
Value as_standardized(Value y, Value x, const Ints& axes, Value centered, Value inverse,
                      Value scale, Value bias, Value count = {}) {
  if (!count) count = size_value(x.graph(), count_along(x, axes), x.dtype());
  // The parameters are the same along the inner axes, whose sums serve every gradient.
  const Value some = scale ? scale : bias;
  Ints inner;
  Ints outer;
  for (const std::int64_t axis : axes)
    (some && some.size(axis) != 1 ? outer : inner).push_back(axis);
  const auto to_bias = [=](Value g) { return sum_over(g, inner); };
  const auto with_centered = [=](Value g) { return sum_over(g * centered, inner); };
  const auto to_x = [=](Value g) {
    const Value mean = sum_over(times(to_bias(g), scale), outer) / count;
    const Value slope = sum_over(times(with_centered(g), scale), outer) / count * inverse * inverse;
    return (times(g, scale) - mean - centered * slope) * inverse;
  };
  return with_gradient(
      y,
      {{x, to_x}, {scale, [=](Value g) { return with_centered(g) * inverse; }}, {bias, to_bias}});
}

// Normalizes x over `axes`. The scale and the bias lie along the axes in [first, end).
Value standardized(Value x, const Ints& axes, double epsilon, Value scale, Value bias,
                   std::size_t first, std::size_t end, std::optional<std::size_t> member = {}) {
  const Moments moments(x, axes, member);
  const Value inverse = rsqrt(moments.variance + epsilon);
  scale = parameter(scale, x, first, end, "scale");
  bias = parameter(bias, x, first, end, "bias");
  return as_standardized(plus(moments.centered * times(inverse, scale), bias), x, axes,
                         moments.centered, inverse, scale, bias);
}

// With fewer than `min_count` values in a channel, Paddle changes neither x nor the statistics.
Values standardized_batch(Value x, Value mean, Value variance, Value scale, Value bias,
                          bool is_test, double momentum, double epsilon,
                          const std::string& data_format, bool use_global_stats,
                          bool trainable_statistics, int min_count) {
  require_min_rank(x, 2, "x");
  const Value wide = floats(x, "x");
  const std::size_t channels = is_channels_last(data_format) ? x.rank() - 1 : 1;
  const auto per_channel = [&](Value vector, std::string_view name) {
    return parameter(vector, wide, channels, channels + 1, name);
  };
  scale = per_channel(scale, "scale");
  bias = per_channel(bias, "bias");
  const Value old_mean = detached(per_channel(mean, "mean"));
  const Value old_variance = detached(per_channel(variance, "variance"));

  if (use_global_stats || (is_test && !trainable_statistics)) {
    const Value factor = times(rsqrt(old_variance + epsilon), scale);
    return {as(wide * factor + plus(-(old_mean * factor), bias), x.dtype()), mean, variance};
  }

  Ints axes = axis_range(0, x.rank());
  std::erase(axes, channels);
  const Moments moments(wide, axes);
  const Dim count = count_along(x, axes);
  const auto if_enough = [&](Value usual, Operand otherwise) {
    if (!usual || shapes(x).known_at_least(count, min_count)) return usual;
    return select(size_value(x.graph(), count) >= min_count, usual, otherwise);
  };
  const auto updated = [&](Value stored, Value old, Value fresh) {
    const Value blend = if_enough(old * momentum + fresh * (1 - momentum), old);
    return detached(reshaped(as(blend, stored.dtype()), stored.shape()));
  };
  // Selecting the statistics and parameters of each channel avoids a select for each element.
  const Value centered = wide - if_enough(moments.mean, 0);
  const Value inverse = if_enough(rsqrt(moments.variance + epsilon), 1);
  scale = if_enough(scale, 1);
  bias = if_enough(bias, -0.0);
  const Value y = as_standardized(plus(centered * times(inverse, scale), bias), wide, axes,
                                  centered, inverse, scale, bias,
                                  if_enough(size_value(x.graph(), count, wide.dtype()), kInfinity));
  return {as(y, x.dtype()), updated(mean, old_mean, moments.mean),
          updated(variance, old_variance, moments.variance)};
}

}  // namespace

Value layer_norm(Value x, Value scale, Value bias, double epsilon, std::int64_t begin_norm_axis) {
  const Value wide = floats(x, "x");
  const std::size_t first = checked_axis(begin_norm_axis, x.rank());
  scale = parameter(scale, wide, first, x.rank(), "scale");
  bias = parameter(bias, wide, first, x.rank(), "bias");
  const Ints axes = axis_range(first, x.rank());
  const Moments moments(wide, axes);
  const Value inverse = rsqrt(moments.variance + epsilon);
  const Value y = plus(times(moments.centered * inverse, scale), bias);
  return as(as_standardized(y, wide, axes, moments.centered, inverse, scale, bias), x.dtype());
}

Value rms_norm(Value x, Value scale, const Ints& normalized_shape, double epsilon) {
  const Value wide = floats(x, "x");
  const std::size_t count = std::max<std::size_t>(normalized_shape.size(), 1);
  require_min_rank(x, count, "x");
  const std::size_t first = x.rank() - count;
  if (!normalized_shape.empty()) {
    const Shape sizes(normalized_shape.begin(), normalized_shape.end());
    require_shape(x, spliced(x.shape(), first, count, sizes), "x");
  }
  scale = parameter(scale, wide, first, x.rank(), "scale");
  const Value mean_square = mean_over(wide * wide, axis_range(first, x.rank()));
  return as(times(wide * rsqrt(mean_square + epsilon), scale), x.dtype());
}

Value instance_norm(Value x, Value scale, Value bias, double epsilon) {
  require_min_rank(x, 2, "x");
  return as(standardized(floats(x, "x"), axis_range(2, x.rank()), epsilon, scale, bias, 1, 2),
            x.dtype());
}

Value group_norm(Value x, Value scale, Value bias, std::int64_t groups, double epsilon,
                 const std::string& data_format) {
  require_min_rank(x, 2, "x");
  const std::size_t channels = is_channels_last(data_format) ? x.rank() - 1 : 1;
  const Dim in_group = shapes(x).exact_quotient(x.size(channels), groups, "the number of channels");
  const Value grouped =
      reshaped(floats(x, "x"), spliced(x.shape(), channels, 1, {groups, in_group}));
  Ints axes = axis_range(1, grouped.rank());
  std::erase(axes, channels);
  const bool runs_along_pixels = x.rank() > 2 &&
                                 in_group.as_constant().value_or(kLongGroup) < kLongGroup &&
                                 (is_channels_last(data_format) || follows_a_convolution(x));
  const auto member = runs_along_pixels ? std::optional(channels + 1) : std::nullopt;
  const Value y = standardized(grouped, axes, epsilon, scale, bias, channels, channels + 2, member);
  return reshaped(as(y, x.dtype()), x.shape());
}

Values batch_norm(Value x, Value mean, Value variance, Value scale, Value bias, bool is_test,
                  double momentum, double epsilon, const std::string& data_format,
                  bool use_global_stats, bool trainable_statistics) {
  return standardized_batch(x, mean, variance, scale, bias, is_test, momentum, epsilon, data_format,
                            use_global_stats, trainable_statistics, /*min_count=*/2);
}

Values sync_batch_norm(Value x, Value mean, Value variance, Value scale, Value bias, bool is_test,
                       double momentum, double epsilon, const std::string& data_format,
                       bool use_global_stats, bool trainable_statistics) {
  return standardized_batch(x, mean, variance, scale, bias, is_test, momentum, epsilon, data_format,
                            use_global_stats, trainable_statistics, /*min_count=*/1);
}

}  // namespace canela::decomp::rules
