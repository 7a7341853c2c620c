// The rules of ops/reduction.yaml.
#include <cmath>

#include "decomp/rules.gen.h"

namespace canela::decomp::rules {
namespace {

// `reduce` takes x and ascending axes, and keeps the rank.
template <class Reduce>
Value reduction(Value x, const Ints& axis, bool keepdim, Reduce reduce) {
  const Ints axes = reduction_axes(axis, x.rank());
  const Value kept = reduce(x, axes);
  return keepdim ? kept : reshaped(kept, without_axes(kept.shape(), axes));
}

Value min_over(Value x, const Ints& axes) { return axes.empty() ? x : prim::reduce_min(x, axes); }
Value prod_over(Value x, const Ints& axes) { return axes.empty() ? x : prim::reduce_prod(x, axes); }

Value nonempty(Value x, const Ints& axis) {
  for (const std::int64_t reduced : reduction_axes(axis, x.rank())) {
    shapes(x).require_at_least(x.size(reduced), 1, fmt::format("the size of axis {}", reduced));
  }
  return x;
}

Value norm_over(Value x, const Ints& axes, double order) {
  if (order == 0) return sum_over(as(ne(x, 0), x.dtype()), axes);
  if (order == 2) return prim::sqrt(sum_over(x * x, axes));
  const Value magnitude = prim::abs(x);
  if (order == kInfinity) return larger(max_over(magnitude, axes), 0);
  if (order == -kInfinity) return min_over(magnitude, axes);
  return pow(sum_over(pow(magnitude, order), axes), 1 / order);
}

}  // namespace

Value sum(Value x, const Ints& axis, bool keepdim, std::optional<DType> dtype) {
  const DType result = dtype.value_or(x.dtype() == boolean || x.dtype() == i32 ? i64 : x.dtype());
  if (result == boolean) return any(x, axis, keepdim);
  return as(reduction(widen(as(x, result)), axis, keepdim, sum_over), result);
}

Value mean(Value x, const Ints& axis, bool keepdim) {
  if (!is_float(x.dtype())) unsupported("the mean of {}", name_of(x.dtype()));
  return reduction(x, axis, keepdim, mean_over);
}

Value mean_all(Value x) { return mean(x, {}, false); }

Value prod(Value x, const Ints& axis, bool keepdim, bool reduce_all) {
  return reduction(x, reduce_all ? Ints{} : axis, keepdim, prod_over);
}

Value max(Value x, const Ints& axis, bool keepdim) {
  return reduction(nonempty(x, axis), axis, keepdim, max_over);
}

Value min(Value x, const Ints& axis, bool keepdim) {
  return reduction(nonempty(x, axis), axis, keepdim, min_over);
}

Value amax(Value x, const Ints& axis, bool keepdim) { return max(x, axis, keepdim); }
Value amin(Value x, const Ints& axis, bool keepdim) { return min(x, axis, keepdim); }

Value all(Value x, const Ints& axis, bool keepdim) {
  return reduction(as(x, boolean), axis, keepdim, min_over);
}

Value any(Value x, const Ints& axis, bool keepdim) {
  return reduction(as(x, boolean), axis, keepdim, max_over);
}

Value logsumexp(Value x, const Ints& axis, bool keepdim, bool reduce_all) {
  return reduction(x, reduce_all ? Ints{} : axis, keepdim, [](Value v, const Ints& axes) {
    const Value largest = max_over(v, axes);
    return prim::log(sum_over(prim::exp(v - largest), axes)) + largest;
  });
}

Value p_norm(Value x, double porder, std::int64_t axis, bool keepdim, bool asvector) {
  return reduction(x, asvector ? Ints{} : Ints{axis}, keepdim,
                   [&](Value v, const Ints& axes) { return norm_over(v, axes, porder); });
}

Value frobenius_norm(Value x, const Ints& axis, bool keep_dim, bool reduce_all) {
  return prim::sqrt(reduction(x * x, reduce_all ? Ints{} : axis, keep_dim, sum_over));
}

Value squared_l2_norm(Value x) { return reshaped(reduction(x * x, {}, true, sum_over), {1}); }

Value variance(Value x, const Ints& axis, bool keepdim) {
  return reduction(x, axis, keepdim, [](Value v, const Ints& axes) {
    return mean_over(square(v - mean_over(v, axes)), axes);
  });
}

}  // namespace canela::decomp::rules
