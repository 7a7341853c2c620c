#include "decomp/autodiff/pullback.h"

#include "decomp/support/positions.h"
#include "decomp/support/sliding.h"
#include "ir/reduction.h"

namespace canela::decomp {

Value with_gradient(Value result, ir::Pullbacks pullbacks) {
  if (!is_float(result.dtype())) return result;
  std::erase_if(pullbacks, [](const ir::Pullback& pullback) { return !pullback.operand; });
  // Other ops may share `result`, so the pullbacks go on a no-op reshape, which `simplify` removes.
  const Value own = prim::reshape(result, result.shape());
  own.graph().set_pullbacks(own, std::move(pullbacks));
  return own;
}

Value summed_to(Value cotangent, const Shape& shape) {
  if (cotangent.rank() < shape.size()) cotangent = with_rank(cotangent, shape.size());
  const ir::ShapeEnv& env = shapes(cotangent);
  const Shape target = spliced(shape, 0, 0, Shape(cotangent.rank() - shape.size(), 1));
  Ints repeated;
  Ints open;
  for (const std::int64_t axis : axis_range(0, target.size())) {
    const Dim size = cotangent.size(axis);
    if (env.known_equal(size, target[axis]) || env.known_equal(size, 1)) continue;
    (env.known_equal(target[axis], 1) ? repeated : open).push_back(axis);
  }
  if (!repeated.empty()) cotangent = sum_over(widen(cotangent), repeated);
  for (const std::int64_t axis : open) {
    cotangent = widen(cotangent);
    cotangent = select(eq(size_value(cotangent.graph(), target[axis]), 1),
                       sum_over(cotangent, {axis}), placed(cotangent, axis, 0, target[axis]));
  }
  return reshaped(broadcast_to(cotangent, target), shape);
}

Value numbered_along(Graph& graph, const Shape& shape, const Ints& axes) {
  Shape along(shape.size(), 1);
  for (const std::int64_t axis : axes) along[axis] = shape[axis];
  const Dim count = ir::product(along);
  return as(reshaped(prim::iota(graph, count), along), counting_dtype(graph, count));
}

Value first_match(Value x, Value best, const Ints& axes, Value is_candidate) {
  const Value numbers = numbered_along(x.graph(), x.shape(), axes);
  const Value none = size_value(x.graph(), count_along(x, axes), numbers.dtype());
  const Value matches = select(eq(x, best), numbers, none);
  if (!is_candidate) return prim::reduce_min(matches, axes);
  // Other elements get the identity of a minimum, so that a back end can skip them.
  const Value skipped =
      prim::scalar(x.graph(), ir::identity_of(ir::OpKind::prim_min, none.dtype()), none.dtype());
  return prim::reduce_min(select(is_candidate, matches, skipped), axes);
}

Value taken_from_first(Value best, Value x, const Ints& axes) {
  return with_gradient(best, x, [=](Value g) {
    return select(eq(numbered_along(x.graph(), x.shape(), axes), first_match(x, best, axes)), g, 0);
  });
}

}  // namespace canela::decomp
