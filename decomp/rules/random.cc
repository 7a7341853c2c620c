// The rules of ops/random.yaml. bench/draws.py computes the same numbers in NumPy.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "decomp/autodiff/pullback.h"
#include "decomp/rules.gen.h"
#include "decomp/symbolic_values.h"

namespace canela::decomp::rules {
namespace {

// SplitMix64's increment and multipliers.
constexpr auto kGoldenGamma = static_cast<std::int64_t>(0x9e3779b97f4a7c15);
constexpr auto kFirstMixer = static_cast<std::int64_t>(0xbf58476d1ce4e5b9);
constexpr auto kSecondMixer = static_cast<std::int64_t>(0x94d049bb133111eb);

// The `count` highest bits, as by a logical right shift.
Value top_bits(Value bits, int count) {
  return (bits >> (64 - count)) & static_cast<std::int64_t>((std::uint64_t{1} << count) - 1);
}

Value scrambled(Value bits) {
  bits = (bits ^ top_bits(bits, 34)) * kFirstMixer;
  bits = (bits ^ top_bits(bits, 37)) * kSecondMixer;
  return bits ^ top_bits(bits, 33);
}

// The outputs of SplitMix64 in row-major order. The key is scrambled so that neighbouring keys
// start far apart.
Value random_bits(Value key, const Shape& shape, std::int64_t seed = 0) {
  if (!key) fail("expected a 'random_key', since it draws numbers");
  if (key.dtype() != i64 || key.rank() != 0) {
    fail("expected a 0-D int64 for 'random_key', got {}", key.type().str());
  }
  Graph& graph = key.graph();
  if (seed != 0) key = prim::scalar(graph, seed, i64);
  for (const Dim& size : shape) graph.shapes().require_at_least(size, 0, "a size in 'shape'");
  const Value counter = reshaped(prim::iota(graph, ir::product(shape)), shape);
  return scrambled(counter * kGoldenGamma + (scrambled(key) + kGoldenGamma));
}

// A uniform number in [0, 1): float64 for float64, and float32 for the other floats.
Value unit_fraction(Value bits, DType dtype) {
  if (!is_float(dtype)) fail("expected a floating dtype, got {}", name_of(dtype));
  if (dtype == f64) return as(top_bits(bits, 53), f64) * 0x1p-53;
  // AVX2 converts vectors of int32 to floats, but not those of int64.
  return as(as(top_bits(bits, 24), i32), f32) * 0x1p-24;
}

Value spread_between(Value bits, Value low, Value high, DType dtype) {
  const Value fraction = unit_fraction(bits, dtype);
  low = as(low, fraction.dtype());
  return as(fraction * (as(high, fraction.dtype()) - low) + low, dtype);
}

Value spread_between(Value bits, double low, double high, DType dtype) {
  return spread_between(bits, prim::scalar(bits.graph(), low, f64),
                        prim::scalar(bits.graph(), high, f64), dtype);
}

Value standard_exponential(Value bits, DType dtype) {
  return prim::abs(prim::log(1 - unit_fraction(bits, dtype)));
}

Value draw_with_replacement(Value weights, Value key, const Dim& count) {
  const Dim rows = weights.size(0);
  const Dim classes = weights.size(1);
  const Value running =
      reshaped(prim::scan(reshaped(weights, {rows, classes, 1}), "add"), weights.shape());
  Value total = slice_along(running, 1, classes - 1, 1);
  total = checked(total, total > 0, "expected a positive weight in each row");
  const Value points = unit_fraction(random_bits(key, {rows, count}), f64) * total;
  return smaller(prim::search(running, points, /*right=*/true),
                 size_value(key.graph(), classes - 1));
}

// Efraimidis and Spirakis's sampling: take the smallest keys Exp(1) / weight. A weight of 0 gives
// an infinite key.
Value draw_without_replacement(Value weights, Value key, const Dim& count) {
  shapes(key).require_at_least(weights.size(1), count, "the number of weights in a row");
  const Value times = standard_exponential(random_bits(key, weights.shape()), f64) / weights;
  const Value winners = prim::sort(times, count, /*descending=*/false);
  return checked(winners, picked_along(weights, 1, winners) > 0,
                 "expected at least {} positive weights in each row", count);
}

void refuse_diagonal(std::int64_t diag_num) {
  if (diag_num != 0) unsupported("'diag_num' other than 0");
}

}  // namespace

Value uniform(Value random_key, const Shape& shape, Value min, Value max, DType dtype,
              std::int64_t seed) {
  return spread_between(random_bits(random_key, shape, seed), min, max, dtype);
}

Value uniform_inplace(Value x, Value random_key, double min, double max, std::int64_t seed,
                      std::int64_t diag_num) {
  refuse_diagonal(diag_num);
  return spread_between(random_bits(random_key, x.shape(), seed), min, max, x.dtype());
}

Value uniform_random_batch_size_like(Value input, Value random_key, const Shape& shape,
                                     std::int64_t input_dim_idx, std::int64_t output_dim_idx,
                                     double min, double max, DType dtype, std::int64_t seed,
                                     std::int64_t diag_num) {
  const Value like = full_batch_size_like(input, shape, 0.0, dtype, input_dim_idx, output_dim_idx);
  return uniform_inplace(like, random_key, min, max, seed, diag_num);
}

// The Box-Muller transform, with the radius from the high bits and the angle from the low.
Value gaussian(Value random_key, const Shape& shape, double mean, double std, DType dtype,
               std::int64_t seed) {
  const Value bits = random_bits(random_key, shape, seed);
  const Value radius = prim::sqrt(2 * standard_exponential(bits, dtype));
  const Value angle = unit_fraction(bits << 32, dtype) * (2 * std::numbers::pi);
  return as(radius * prim::cos(angle) * std + mean, dtype);
}

Value gaussian_inplace(Value x, Value random_key, double mean, double std, std::int64_t seed) {
  return gaussian(random_key, x.shape(), mean, std, x.dtype(), seed);
}

Value truncated_gaussian_random(Value random_key, const Shape& shape, double mean, double std,
                                double a, double b, DType dtype, std::int64_t seed) {
  if (!is_float(dtype)) fail("expected a floating dtype, got {}", name_of(dtype));
  if (const bool is_valid = std > 0 && a <= b; !is_valid) {
    fail("expected std > 0 and a <= b, got {}, {} and {}", std, a, b);
  }
  const double scale = std * std::numbers::sqrt2;
  const auto erf_at = [&](double bound) {
    constexpr double kBelowOne = 1 - 0x1p-52;
    return std::clamp(std::erf((bound - mean) / scale), -kBelowOne, kBelowOne);
  };
  const Value y = spread_between(random_bits(random_key, shape, seed), erf_at(a), erf_at(b), f64);
  return as(clamp(erfinv(y) * scale + mean, a, b), dtype);
}

Value exponential(Value x, Value random_key, double lam) {
  if (!(lam > 0)) fail("expected a positive 'lam', got {}", lam);
  return as(standard_exponential(random_bits(random_key, x.shape()), x.dtype()) / lam, x.dtype());
}

Value randint(Value random_key, const Shape& shape, std::int64_t low, std::int64_t high,
              DType dtype, std::int64_t seed) {
  std::int64_t count = 0;
  if (__builtin_sub_overflow(high, low, &count) || count <= 0) {
    fail("expected 'high' above 'low' by less than 2^63, got {} and {}", high, low);
  }
  return as(top_bits(random_bits(random_key, shape, seed), 63) % count + low, dtype);
}

Value randperm(Value random_key, const Dim& n, DType dtype) {
  return as(reshaped(prim::sort(random_bits(random_key, {1, n}), n, /*descending=*/false), {n}),
            dtype);
}

Value bernoulli(Value x, Value random_key) {
  const Value p = floats(x, "x");
  const Value is_one = unit_fraction(random_bits(random_key, x.shape()), x.dtype()) <
                       checked(p, (p >= 0) & (p <= 1), "expected probabilities between 0 and 1");
  return as(is_one, x.dtype());
}

Value multinomial(Value x, Value random_key, const Dim& num_samples, bool replacement) {
  if (x.rank() != 1 && x.rank() != 2) fail("expected x of rank 1 or 2, got {}", x.type().str());
  shapes(x).require_at_least(num_samples, 1, "'num_samples'");
  Value weights = with_rank(as(floats(x, "x"), f64), 2);
  shapes(x).require_at_least(weights.size(1), 1, "the number of weights in a row");
  // Without abs, a weight of -0 would get the key -inf and be drawn first.
  weights = checked(prim::abs(weights), weights >= 0, "expected weights of at least 0");
  const Value drawn = replacement ? draw_with_replacement(weights, random_key, num_samples)
                                  : draw_without_replacement(weights, random_key, num_samples);
  return reshaped(drawn, with_size(x.shape(), x.rank() - 1, num_samples));
}

Value dropout(Value x, Value seed_tensor, Value random_key, Value p, bool is_test,
              const std::string& mode, std::int64_t seed, bool fix_seed) {
  const bool upscales = mode == "upscale_in_train";
  if (!upscales && mode != "downgrade_in_infer") unsupported("the mode '{}'", mode);
  if (is_always(p, 0) || (is_test && upscales)) return x;
  const Value wide = floats(x, "x");
  p = detached(as(p, f32));
  const Value kept_share = as(1 - p, wide.dtype());
  if (is_test) return as(wide * kept_share, x.dtype());
  if (seed_tensor && random_key) {
    const Value given = indices(only_element(seed_tensor, "'seed_tensor'"), "seed_tensor");
    random_key = select(ne(given, 0), given, random_key);
  }
  const Value bits = random_bits(random_key, x.shape(), fix_seed && !seed_tensor ? seed : 0);
  const Value is_dropped = unit_fraction(bits, f32) < p;
  const auto thinned = [=](Value v) {
    return select(is_dropped, 0, upscales ? v / kept_share : v);
  };
  return as(with_gradient(thinned(wide), wide, thinned), x.dtype());
}

Value rrelu(Value x, Value random_key, double lower, double upper, bool is_test) {
  const Value wide = floats(x, "x");
  const Operand slope =
      is_test ? Operand((lower + upper) / 2)
              : spread_between(random_bits(random_key, x.shape()), lower, upper, wide.dtype());
  return as(select(wide < 0, wide * slope, wide), x.dtype());
}

Value gumbel_softmax(Value x, Value random_key, double temperature, bool hard, std::int64_t axis) {
  if (!(temperature > 0)) fail("expected a positive 'temperature', got {}", temperature);
  const Value wide = with_rank(floats(x, "x"), std::max<std::size_t>(x.rank(), 1));
  const Value wait = standard_exponential(random_bits(random_key, wide.shape()), x.dtype());
  // A draw of 0 counts as half the smallest positive draw, which keeps the noise finite.
  const double shortest = x.dtype() == f64 ? 0x1p-54 : 0x1p-25;
  Value y = softmax((wide - prim::log(larger(wait, shortest))) / temperature, axis);
  if (hard) {
    const Ints axes = reduction_axes({axis}, y.rank());
    const Value position = iota_along(x.graph(), y.shape(), axes.front());
    const Value size = size_value(x.graph(), y.size(axes.front()));
    const Value winner = prim::reduce_min(select(y < max_over(y, axes), size, position), axes);
    y = differentiated_as(as(eq(position, winner), y.dtype()), y);
  }
  return reshaped(as(y, x.dtype()), x.shape());
}

}  // namespace canela::decomp::rules
