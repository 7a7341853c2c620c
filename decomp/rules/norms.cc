// The rules of ops/norms.yaml.
#include "decomp/rules.gen.h"

namespace canela::decomp::rules {
namespace {

// The power iteration is unrolled, so each round adds to the compile time.
constexpr std::int64_t kMostPowerIterations = 64;

Value euclidean_norm(Value x) { return frobenius_norm(x, {}, false, true); }

Value limited_to(Value x, Value norm, double max_norm) {
  return x * select(norm > max_norm, max_norm / norm, 1);
}

}  // namespace

Value dist(Value x, Value y, double p) { return p_norm(x - y, p, -1, false, true); }

Value l1_norm(Value x) { return sum(prim::abs(x), {}, false, {}); }

Value l2_normalize(Value x, std::int64_t axis, double epsilon) {
  return x * rsqrt(sum(x * x, {axis}, true, {}) + epsilon);
}

Value renorm(Value x, double p, std::int64_t axis, double max_norm) {
  Ints others = axis_range(0, x.rank());
  others.erase(others.begin() + checked_axis(axis, x.rank()));
  return limited_to(x, pow(sum_over(pow(prim::abs(x), p), others), 1 / p), max_norm);
}

Value clip_by_norm(Value x, double max_norm) {
  const Value norm = euclidean_norm(x);
  // As in Paddle, one NaN spreads to every element.
  return x * select(norm <= max_norm, 1, max_norm / norm);
}

Value spectral_norm(Value weight, Value u, Value v, std::int64_t dim, std::int64_t power_iters,
                    double eps) {
  require_min_rank(weight, 2, "weight");
  if (power_iters > kMostPowerIterations) {
    unsupported("more than {} power iterations", kMostPowerIterations);
  }
  const std::size_t rows = checked_axis(dim, weight.rank());
  const Dim columns = ir::product(spliced(weight.shape(), rows, 1, {}));
  const Value matrix = reshaped(moved_axis(weight, rows, 0), {weight.size(rows), columns});
  u = reshaped(u, {matrix.size(0)});
  v = reshaped(v, {columns});
  const auto unit = [&](Value vector) { return vector / (euclidean_norm(vector) + eps); };
  for (std::int64_t i = 0; i < power_iters; ++i) {
    v = unit(matmul(u, matrix, false, false));
    u = unit(mv(matrix, v));
  }
  return weight / dot(u, mv(matrix, v));
}

}  // namespace canela::decomp::rules
