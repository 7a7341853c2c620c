// The rules of ops/cumulative.yaml.
#include "decomp/autodiff/pullback.h"
#include "decomp/rules.gen.h"
#include "decomp/support/positions.h"

namespace canela::decomp::rules {
namespace {

// A dynamic length is guarded to be at most the usual one, or else gets the rounds of the longest.
constexpr std::int64_t kUsualScanLength = std::int64_t{1} << 16;
constexpr std::int64_t kLongestScan = std::int64_t{1} << 40;

// `run` takes a tensor and an axis, and gives the inclusive totals from its start.
template <class Run>
Value running(Value x, std::int64_t axis, bool exclusive, bool reverse, double identity, Run run) {
  Value line = x.rank() == 0 ? flattened(x) : x;
  const std::size_t along = checked_axis(axis, line.rank());
  if (reverse) line = flip(line, {axis});
  if (exclusive) line = delayed(line, along, 1, identity);
  line = run(line, along);
  return reshaped(reverse ? flip(line, {axis}) : line, x.shape());
}

// Each sum is scaled by the largest element so far, which prim.scan cannot do. So this is a
// Hillis-Steele scan: each round doubles the number of terms in every sum.
Value running_logsumexp(Value x, std::size_t axis) {
  const double highest =
      x.dtype() == f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  const Dim size = x.size(axis);
  const std::int64_t length = size.as_constant().value_or(
      shapes(x).decide_at_least(kUsualScanLength, size, true) ? kUsualScanLength : kLongestScan);
  const Value scale = detached(clamp(scanned(x, axis, "max"), -highest, highest));
  Value sums = prim::exp(x - scale);
  for (std::int64_t terms = 1; terms < std::min(length, kLongestScan); terms *= 2) {
    sums = sums + delayed(sums, axis, terms, 0.0) *
                      prim::exp(delayed(scale, axis, terms, -kInfinity) - scale);
  }
  // The logarithm of 0 would make gradients NaN.
  const Value is_empty = eq(sums, 0);
  return select(is_empty, -highest, larger(prim::log(select(is_empty, 1, sums)) + scale, -highest));
}

Values running_extreme(Value x, std::int64_t axis, DType dtype, const std::string& mode) {
  if (dtype != i32 && dtype != i64) fail("expected int32 or int64, got {}", name_of(dtype));
  const Value line = x.rank() == 0 ? flattened(x) : x;
  const std::size_t along = checked_axis(axis, line.rank());
  const Value best = scanned(line, along, mode);
  const Value positions = select(eq(line, best) | ne(line, line),
                                 as(iota_along(x.graph(), line.shape(), along), dtype), 0);
  return {reshaped(best, x.shape()), reshaped(scanned(positions, along, "max"), x.shape())};
}

}  // namespace

Value cumsum(Value x, std::int64_t axis, bool flatten, bool exclusive, bool reverse) {
  return running(flatten ? flattened(x) : x, flatten ? 0 : axis, exclusive, reverse, 0,
                 [](Value line, std::size_t along) { return scanned(line, along, "add"); });
}

Value cumprod(Value x, std::int64_t dim, bool exclusive, bool reverse) {
  return running(x, dim, exclusive, reverse, 1,
                 [](Value line, std::size_t along) { return scanned(line, along, "mul"); });
}

Value logcumsumexp(Value x, std::int64_t axis, bool flatten, bool exclusive, bool reverse) {
  return running(flatten ? flattened(x) : x, flatten ? 0 : axis, exclusive, reverse, -kInfinity,
                 running_logsumexp);
}

Values cummax(Value x, std::int64_t axis, DType dtype) {
  return running_extreme(x, axis, dtype, "max");
}

Values cummin(Value x, std::int64_t axis, DType dtype) {
  return running_extreme(x, axis, dtype, "min");
}

}  // namespace canela::decomp::rules
