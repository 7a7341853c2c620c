// The rules of ops/reduction.yaml.
#include "decomp/autodiff/pullback.h"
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

// The root that ends a p-norm. Its gradient at 0 is 0 rather than NaN.
Value root_of(Value total, double order) {
  const Value root = order == 2 ? prim::sqrt(total) : pow(total, 1 / order);
  return with_gradient(root, total, [=](Value g) {
    return order == 1 ? g : select(eq(total, 0), 0, g * root / (order * total));
  });
}

// In a norm, each of the tied elements gets the whole gradient.
Value as_extreme_magnitude(Value extreme, Value magnitude) {
  return with_gradient(extreme, magnitude,
                       [=](Value g) { return select(eq(magnitude, extreme), g, 0); });
}

Value norm_over(Value x, const Ints& axes, double order) {
  if (order == 0) {
    return with_gradient(sum_over(as(ne(x, 0), x.dtype()), axes), x,
                         [](Value /*g*/) { return Value(); });
  }
  if (order == 2) return root_of(sum_over(x * x, axes), 2);
  const Value magnitude = prim::abs(x);
  if (order == kInfinity)
    return as_extreme_magnitude(larger(max_over(magnitude, axes), 0), magnitude);
  const Value norm = order == -kInfinity
                         ? as_extreme_magnitude(min_over(magnitude, axes), magnitude)
                         : root_of(sum_over(pow(magnitude, order), axes), order);
  // Paddle's norm of nothing is 0, whatever the order.
  return order < 0 ? select(numel(x) > 0, norm, 0) : norm;
}

}  // namespace

Value sum(Value x, const Ints& axis, bool keepdim, std::optional<DType> dtype) {
  const DType result = dtype.value_or(x.dtype() == boolean || x.dtype() == i32 ? i64 : x.dtype());
  if (result == boolean) return any(x, axis, keepdim);
  return as(reduction(widen(as(x, result)), axis, keepdim, sum_over), result);
}

Value reduce_as(Value x, Value target) {
  require_min_rank(x, target.rank(), "x");
  const Shape shape = with_rank(target, x.rank()).shape();
  Ints axes = axis_range(0, x.rank());
  std::erase_if(axes, [&](std::int64_t axis) {
    return shape[axis] != 1 && shapes(x).decide_equal(shape[axis], x.size(axis), /*likely=*/true);
  });
  // No axes would mean all of them.
  const Value total =
      axes.empty() ? sum(unsqueeze(x, {0}), {0}, false, {}) : sum(x, axes, true, {});
  require_shape(total, shape, "target");
  return reshaped(total, target.shape());
}

Value mean(Value x, const Ints& axis, bool keepdim) {
  // Paddle averages integers in float32.
  const Value numbers = is_float(x.dtype()) ? x : as(x, f32);
  return as(reduction(numbers, axis, keepdim, mean_over), x.dtype());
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
    const Value largest = detached(max_over(v, axes));
    return prim::log(sum_over(prim::exp(v - largest), axes)) + largest;
  });
}

Value p_norm(Value x, double porder, std::int64_t axis, bool keepdim, bool asvector) {
  return reduction(x, asvector ? Ints{} : Ints{axis}, keepdim,
                   [&](Value v, const Ints& axes) { return norm_over(v, axes, porder); });
}

Value frobenius_norm(Value x, const Ints& axis, bool keep_dim, bool reduce_all) {
  return root_of(reduction(x * x, reduce_all ? Ints{} : axis, keep_dim, sum_over), 2);
}

Value squared_l2_norm(Value x) { return reshaped(reduction(x * x, {}, true, sum_over), {1}); }

Value variance(Value x, const Ints& axis, bool keepdim) {
  return reduction(x, axis, keepdim, [](Value v, const Ints& axes) {
    return mean_over(square(v - mean_over(v, axes)), axes);
  });
}

}  // namespace canela::decomp::rules
