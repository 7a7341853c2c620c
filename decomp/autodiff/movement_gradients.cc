// The gradients of slices, windows and gathers. Only a gather's is a scatter.
#include <algorithm>

#include "decomp/autodiff/primitive_gradients.h"
#include "decomp/support/positions.h"
#include "decomp/support/sliding.h"

namespace canela::decomp {
namespace {

// Up to this step, a slice's gradient interleaves zeros. A longer step may far exceed the axis.
constexpr std::int64_t kLongestInterleavedStep = 64;

// col2im along one axis, as a gather: each position of the result sums the windows that cover it.
// `g` has the windows along `axis`, and their elements on its last axis.
Value sum_of_covering(Value g, std::size_t axis, Slide slide, const Dim& length) {
  Graph& graph = g.graph();
  const std::size_t last = g.rank() - 1;
  g = never_empty(never_empty(g, axis), last);
  slide.count = g.size(axis);
  slide.size = g.size(last);
  const Shape shape =
      with_size(with_size(g.shape(), axis, length), last, ceil_div(slide.span(), slide.step));
  Values at(g.rank());
  for (std::size_t i = 0; i < g.rank(); ++i) at[i] = iota_along(graph, shape, i);
  const Covering cover = covering(slide, at[axis], at[last]);
  at[axis] = cover.window;
  at[last] = cover.element;
  const Value terms = select(cover.is_real, widen(gathered(g, at, shape)), 0);
  return reshaped(sum_over(terms, axis_range(last, last + 1)), sizes_along(terms, 0, last));
}

// Puts element i at `start + i * step` in an axis of `length` zeros, if that position exists.
Value unsliced(Value g, std::size_t axis, Dim start, std::int64_t step, const Dim& length) {
  const Dim count = g.size(axis);
  if (count == 1) step = 1;
  if (step < 0) {
    g = reversed(g, axis);
    start = start + (count - 1) * step;
    step = -step;
  }
  if (step > kLongestInterleavedStep) {
    return sum_of_covering(with_trailing_ones(g, 1), axis, {1, count, step, 1, -start}, length);
  }
  if (step > 1) {
    const Shape cells = spliced(g.shape(), axis + 1, 0, {step});
    const Value spread = select(
        eq(iota_along(g.graph(), cells, axis + 1), mod(start, step).as_constant().value_or(0)),
        reshaped(g, with_size(cells, axis + 1, 1)), 0);
    g = reshaped(spread, with_size(g.shape(), axis, count * step));
    start = start - mod(start, step).as_constant().value_or(0);
  }
  return placed(g, axis, start, length);
}

Value before_broadcasts(Value index) {
  while (index.is(ir::OpKind::prim_broadcast) &&
         prim::BroadcastOp{*index.node()}.open_axes().empty()) {
    index = prim::BroadcastOp{*index.node()}.x();
  }
  return index;
}

// If a gather indexes `axis` of x by a full iota, and no other index varies along with that, the
// axis just passes through. Returns the axis of the result that it becomes.
std::optional<std::int64_t> passed_through(Value x, const Values& indices, std::size_t axis) {
  Value source = indices[axis];
  while (source.is(ir::OpKind::prim_reshape)) source = prim::ReshapeOp{*source.node()}.x();
  if (!source.is(ir::OpKind::prim_iota) || source.size(0) != x.size(axis) || x.size(axis) == 1) {
    return std::nullopt;
  }
  const Shape shape = indices[axis].shape();
  const std::int64_t along = std::ranges::find(shape, x.size(axis)) - shape.begin();
  if (along == std::ssize(shape)) return std::nullopt;
  const auto varies = [&](Value index) { return index.size(along) != 1; };
  return std::ranges::count_if(indices, varies) == 1 ? std::optional(along) : std::nullopt;
}

Ints in_a_row(Ints first, const Ints& second, const Ints& third) {
  first.insert(first.end(), second.begin(), second.end());
  first.insert(first.end(), third.begin(), third.end());
  return first;
}

}  // namespace

Value slice_gradient(prim::SliceOp slice, Value g) {
  for (std::size_t axis = 0; axis < g.rank(); ++axis) {
    g = unsliced(g, axis, shapes(g).resolve(slice.starts()[axis]), slice.steps()[axis],
                 slice.x().size(axis));
  }
  return g;
}

Value window_gradient(prim::WindowOp window, Value g) {
  for (std::size_t i = window.axes().size(); i-- > 0;) {
    const std::size_t axis = window.axes()[i];
    const Dim start = shapes(g).resolve(window.starts()[i]);
    const Dim length = window.x().size(axis);
    const Slide slide{g.shape().back(), g.size(axis), window.steps()[i], window.dilations()[i],
                      -start};
    g = slide.size == 1 ? unsliced(reshaped(g, sizes_along(g, 0, g.rank() - 1)), axis, start,
                                   slide.step, length)
                        : sum_of_covering(g, axis, slide, length);
  }
  return g;
}

// The axes that pass through need no index, so whole rows are added at once.
GatherPart gather_part(prim::GatherOp gather, Value g) {
  Graph& graph = g.graph();
  const Value x = gather.x();
  Values indices = gather.indices();
  for (Value& index : indices) index = before_broadcasts(index);

  struct Axes {
    Ints outer = {};
    Ints indexed = {};
    Ints inner = {};
  };
  Axes of_x;
  Axes of_g{.indexed = axis_range(0, g.rank())};
  Shape index_shape = g.shape();
  Value position = size_value(graph, 0);
  for (const std::int64_t axis : axis_range(0, x.rank())) {
    if (const auto along = passed_through(x, indices, axis)) {
      (of_x.indexed.empty() ? of_x.outer : of_x.inner).push_back(axis);
      (of_x.indexed.empty() ? of_g.outer : of_g.inner).push_back(*along);
      std::erase(of_g.indexed, *along);
      index_shape[*along] = 1;
    } else if (x.size(axis) == 1) {
      of_x.outer.push_back(axis);
    } else {
      of_x.indexed.push_back(axis);
      position = position * size_value(graph, x.size(axis)) + indices[axis];
    }
  }
  const auto as_rows = [](Value value, const Axes& axes) {
    return Shape{count_along(value, axes.outer), count_along(value, axes.indexed),
                 count_along(value, axes.inner)};
  };
  const Value updates = reshaped(permuted(widen(g), in_a_row(of_g.outer, of_g.indexed, of_g.inner)),
                                 as_rows(g, of_g));
  return {in_a_row(of_x.outer, of_x.indexed, of_x.inner), as_rows(x, of_x),
          flattened(broadcast_to(position, index_shape)), updates};
}

Value scattered_back(Value x, const std::vector<GatherPart>& parts) {
  Values positions;
  Values updates;
  for (const GatherPart& part : parts) {
    positions.push_back(part.positions);
    updates.push_back(part.updates);
  }
  const Value zeros = filled(x.graph(), parts.front().rows, 0.0, widened(x.dtype()));
  const Value sums = prim::scatter(zeros, joined(positions, 0), joined(updates, 1), "add");
  const Ints& order = parts.front().order;
  Shape shape(x.rank());
  Ints back(x.rank());
  for (const std::int64_t place : axis_range(0, x.rank())) {
    shape[place] = x.size(order[place]);
    back[order[place]] = place;
  }
  return permuted(reshaped(sums, shape), back);
}

}  // namespace canela::decomp
