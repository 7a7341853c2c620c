#include "decomp/sliding.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace canela::decomp {
namespace {

void require_positive(const Ints& values, std::size_t count, std::string_view name) {
  if (values.size() != count || std::ranges::min(values) < 1) {
    fail("expected {} positive {}, got [{}]", count, name, fmt::join(values, ", "));
  }
}

void check(const SlideOptions& options, std::size_t rank) {
  require_positive(options.strides, rank, "strides");
  if (!options.dilations.empty()) require_positive(options.dilations, rank, "dilations");
  const Ints& paddings = options.paddings;
  if (paddings.size() != rank && paddings.size() != 2 * rank) {
    fail("expected {} or {} paddings, got [{}]", rank, 2 * rank, fmt::join(paddings, ", "));
  }
  const std::string_view algorithm = options.padding_algorithm;
  if (algorithm != "EXPLICIT" && algorithm != "SAME" && algorithm != "VALID") {
    fail("expected the padding algorithm EXPLICIT, SAME or VALID, got '{:.60}'", algorithm);
  }
}

}  // namespace

Slides padded_slides(ir::ShapeEnv& env, const Shape& lengths, const Shape& sizes,
                     const SlideOptions& options) {
  const std::size_t rank = lengths.size();
  check(options, rank);
  Slides slides;
  for (std::size_t i = 0; i < rank; ++i) {
    env.require_at_least(sizes[i], 1, "the size of the kernel");
    Slide slide{.size = sizes[i], .step = options.strides[i]};
    if (options.padding_algorithm == "SAME") {
      const Dim last_start = (ceil_div(lengths[i], slide.step) - 1) * slide.step;
      const Dim total = slide.size == 1 ? 0 : max(last_start + slide.size - lengths[i], 0);
      slide.before = floor_div(total, 2);
      slide.after = total - slide.before;
    } else if (!options.dilations.empty()) {
      slide.dilation = options.dilations[i];
    }
    if (options.padding_algorithm == "EXPLICIT") {
      const bool is_symmetric = options.paddings.size() == rank;
      slide.before = options.paddings[is_symmetric ? i : 2 * i];
      slide.after = options.paddings[is_symmetric ? i : (2 * i) + 1];
    }
    slides.push_back(slide);
  }
  return slides;
}

Slides fitted_slides(Value x, std::size_t first, const Shape& sizes, const SlideOptions& options) {
  ir::ShapeEnv& env = shapes(x);
  const Shape lengths = sizes_along(x, first, sizes.size());
  Slides slides = padded_slides(env, lengths, sizes, options);
  for (std::size_t i = 0; i < slides.size(); ++i) {
    Slide& slide = slides[i];
    const std::int64_t rounding = options.ceil_mode ? slide.step - 1 : 0;
    const bool is_same = options.padding_algorithm == "SAME" && !options.ceil_mode;
    const Dim least = is_same ? 1 : slide.span() - slide.before - slide.after - rounding;
    slide.overhangs = rounding > 0;
    if (env.decide_at_least(lengths[i], least, /*likely=*/true)) {
      slide.count = floor_div(lengths[i] - least, slide.step) + 1;
      continue;
    }
    // Paddle's division rounds toward zero. An axis that is short by less than a step has one
    // window, and by less than two steps none.
    env.require_at_least(lengths[i], least - Dim(slide.step) * 2 + 1,
                         fmt::format("the size of axis {} of {}, for a kernel of {}", first + i,
                                     shapes_of({x}), env.describe(sizes)));
    const bool has_one = !is_same && env.decide_at_least(lengths[i] + slide.step - 1, least, true);
    slide.count = has_one ? 1 : 0;
    slide.overhangs = true;
  }
  return slides;
}

Value windows(Value x, std::size_t first, const Slides& slides, Scalar fill) {
  Shape starts;
  Ints steps;
  Shape counts;
  Ints dilations;
  Shape sizes;
  for (const Slide& slide : slides) {
    starts.push_back(-slide.before);
    steps.push_back(slide.step);
    counts.push_back(slide.count);
    dilations.push_back(slide.dilation);
    sizes.push_back(slide.size);
  }
  return prim::window(x, axis_range(first, first + slides.size()), starts, steps, counts, dilations,
                      sizes, fill);
}

Value placed(Value x, std::size_t axis, const Dim& start, const Dim& length) {
  if (start == 0 && length == x.size(axis)) return x;
  return reshaped(windows(x, axis, {{.size = 1, .count = length, .before = start}}, 0.0),
                  with_size(x.shape(), axis, length));
}

Value never_empty(Value x, std::size_t axis) {
  return shapes(x).known_at_least(x.size(axis), 1) ? x : placed(x, axis, 0, max(x.size(axis), 1));
}

Covering covering(const Slide& slide, Value position, Value candidate) {
  Graph& graph = position.graph();
  const Value padded = position + size_value(graph, slide.before);
  const Value window = padded / slide.step - candidate;
  const Value distance = padded - window * slide.step;
  const Value element = distance / slide.dilation;
  const Value last_window = size_value(graph, slide.count - 1);
  const Value last_element = size_value(graph, slide.size - 1);
  return {clamp(window, 0, last_window), clamp(element, 0, last_element),
          (padded >= 0) & (window >= 0) & (window <= last_window) & (element <= last_element) &
              eq(element * slide.dilation, distance)};
}

namespace {

// A few terms are spelled out, so that the phases of a row can be interleaved as they are stored.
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

// A position is `cell * step + phase`. The windows that cover a cell are neighbours, so they are a
// window on `g`, and which of their elements it is depends on the phase alone.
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
