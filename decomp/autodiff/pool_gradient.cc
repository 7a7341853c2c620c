#include "decomp/autodiff/pool_gradient.h"

namespace canela::decomp {
namespace {

// A short sum is unrolled into adds, so that the phases of a row are interleaved as they are
// stored.
Value sum_of_last_axes(Value terms, std::size_t first) {
  constexpr std::int64_t kMostSpelledOut = 4;
  const auto count = ir::product(sizes_along(terms, first, terms.rank() - first)).as_constant();
  if (!count || *count < 1 || *count > kMostSpelledOut)
    return sum_over(terms, axis_range(first, terms.rank()));
  for (std::size_t axis = first; axis < terms.rank(); ++axis) {
    Value sum = slice_along(terms, axis, 0, 1);
    for (std::int64_t i = 1; i < terms.size(axis).constant_term(); ++i)
      sum = sum + slice_along(terms, axis, i, 1);
    terms = sum;
  }
  return terms;
}

}  // namespace

// Polyphase form: a position is `cell * step + phase`. The windows that cover a cell are adjacent,
// so they form a window on `g`, and the position's place in each depends on the phase alone.
Value returned_to_windows(Value g, Value taken, const Shape& shape, std::size_t first,
                          const Slides& slides) {
  Graph& graph = g.graph();
  Slides neighbours;
  Shape split = shape;  // [..., cell, phase, ..., neighbours...]
  for (const Slide& slide : slides) {
    const std::size_t i = neighbours.size();
    const Dim behind = floor_div(slide.size - 1 - slide.before, slide.step);
    const Dim count = slide.before.as_constant() ? behind + ceil_div(slide.before, slide.step) + 1
                                                 : ceil_div(slide.size - 1, slide.step) + 1;
    neighbours.push_back(
        {.size = count, .count = ceil_div(shape[first + i], slide.step), .before = behind});
    split = spliced(split, first + (2 * i), 1, {neighbours.back().count, slide.step});
    split.push_back(count);
  }
  const std::size_t inner = shape.size() + slides.size();
  Shape one_phase = split;
  Shape whole_cells = shape;
  Value number = size_value(graph, 0);
  Value is_covered = prim::scalar(graph, std::int64_t{1}, boolean);
  for (std::size_t i = 0; i < slides.size(); ++i) {
    const Slide& slide = slides[i];
    const std::size_t phase = first + (2 * i) + 1;
    one_phase[phase] = 1;
    whole_cells[first + i] = neighbours[i].count * slide.step;
    const Value element = iota_along(graph, split, phase) -
                          iota_along(graph, split, inner + i) * slide.step +
                          size_value(graph, slide.before + neighbours[i].before * slide.step);
    const Value size = size_value(graph, slide.size);
    number = number * size + element;
    is_covered = is_covered & (element >= 0) & (element < size);
  }
  const auto around = [&](Value v) {
    return reshaped(windows(v, first, neighbours, std::int64_t{0}), one_phase);
  };
  if (taken) is_covered = eq(around(taken), as(select(is_covered, number, -1), taken.dtype()));
  const Value terms = broadcast_to(select(is_covered, around(g), 0), split);
  Value sums = reshaped(sum_of_last_axes(terms, inner), whole_cells);
  for (std::size_t axis = first; axis < first + slides.size(); ++axis) {
    sums = placed(sums, axis, 0, shape[axis]);
  }
  return sums;
}

}  // namespace canela::decomp
