// The rules of ops/convolution.yaml. Every convolution is built with its channels last, and the
// layout pass cancels the transposes between one and the next.
#include <algorithm>
#include <numeric>
#include <utility>

#include "decomp/rules.gen.h"
#include "decomp/sliding.h"

namespace canela::decomp::rules {
namespace {

// With fewer channels than this, testing for the border costs more than a padded copy.
constexpr std::int64_t kFewChannels = 16;
// Each run of phases of a transposed convolution is a contraction of its own.
constexpr std::size_t kMostContractions = 512;
constexpr Scalar kZero = std::int64_t{0};

Value moved_axis(Value x, std::size_t from, std::size_t to) {
  Ints perm = axis_range(0, x.rank());
  perm.erase(perm.begin() + from);
  perm.insert(perm.begin() + to, static_cast<std::int64_t>(from));
  return permuted(x, perm);
}

// Copies what the windows reach, and changes `slides` to match.
Value padded(Value x, Slides& slides) {
  Slides copies;
  for (Slide& slide : slides) {
    copies.push_back({.size = 1, .count = slide.reach(), .before = slide.before});
    slide = {slide.size, slide.count, slide.step, slide.dilation};
  }
  const Value copy = windows(x, 1, copies, kZero);
  return reshaped(copy, sizes_along(copy, 0, x.rank()));
}

// From [N, spatial..., C] to the elements of [N, counts..., C, sizes...].
Value patches(Value x, Slides slides, bool pads_first) {
  const bool stays_inside = std::ranges::all_of(slides, &Slide::stays_inside);
  if (stays_inside && std::ranges::all_of(slides, [](const Slide& s) { return s.size == 1; })) {
    for (std::size_t i = 0; i < slides.size(); ++i) {
      x = slice_along(x, 1 + i, 0, slides[i].count, slides[i].step);
    }
    return x;
  }
  if (!stays_inside && pads_first) x = padded(x, slides);
  return windows(x, 1, slides, kZero);
}

// From [N, spatial..., G * Cg] and the elements of [G, Og, Cg, sizes...] to those of
// [N, counts..., G, Og].
Value correlated(Value x, Value filter, const Slides& slides, std::int64_t groups,
                 const Dim& group_inputs, const Dim& group_outputs) {
  Shape x_shape{x.size(0)};
  for (const Slide& slide : slides) x_shape.push_back(slide.count);
  Shape filter_shape(x_shape.size(), 1);
  x_shape.insert(x_shape.end(), {groups, 1, group_inputs});
  filter_shape.insert(filter_shape.end(), {groups, group_outputs, group_inputs});
  const std::size_t first_summed = x_shape.size() - 1;
  for (const Slide& slide : slides) {
    x_shape.push_back(slide.size);
    filter_shape.push_back(slide.size);
  }
  const bool is_depthwise = groups > 1 && group_inputs == 1;
  const bool pads_first =
      !is_depthwise && group_inputs.as_constant().value_or(kFewChannels) < kFewChannels;
  return prim::contract(reshaped(patches(x, slides, pads_first), x_shape),
                        reshaped(filter, filter_shape), axis_range(first_summed, x_shape.size()));
}

// Returns the operands' shapes and the groups, for messages.
std::string check_operands(Value x, Value filter, std::size_t rank, std::int64_t groups) {
  require_rank(x, rank + 2, "x");
  require_rank(filter, rank + 2, "filter");
  require_same_dtype(x, filter);
  if (groups < 1) fail("expected at least 1 group, got {}", groups);
  return fmt::format("{} with groups={}", shapes_of({x, filter}), groups);
}

Value convolution(Value x, Value filter, std::size_t rank, std::int64_t groups,
                  const SlideOptions& options, std::string_view data_format) {
  const std::string operands = check_operands(x, filter, rank, groups);
  const bool is_last = is_channels_last(data_format);
  const std::size_t channels = is_last ? rank + 1 : 1;
  ir::ShapeEnv& env = shapes(x);
  env.require_equal(x.size(channels), filter.size(1) * groups, "the input channels of " + operands);
  const Dim group_outputs =
      env.exact_quotient(filter.size(0), groups, "the output channels of " + operands);
  const Slides slides = fitted_slides(x, is_last ? 1 : 2, sizes_along(filter, 2, rank), options);
  const Value y = correlated(moved_axis(x, channels, rank + 1), filter, slides, groups,
                             env.resolve(filter.size(1)), group_outputs);
  const Shape shape = spliced(sizes_along(y, 0, rank + 1), rank + 1, 0, {filter.size(0)});
  return moved_axis(reshaped(y, shape), rank + 1, channels);
}

// Along an axis of a transposed convolution, input i and tap k add to position
// `i * stride + k * dilation`. That position's remainder by the stride is its phase, and its
// quotient is its cell. A phase takes only some of the taps, as a convolution with stride 1.
struct PhaseRun {
  std::int64_t phases;  // Consecutive ones, whose taps are consecutive too.
  std::int64_t first_tap = 0;
  Dim taps = 0;
  std::int64_t lag = 0;  // The first tap's input is this far behind the cell.
};

struct TransposedAxis {
  Slide slide;
  Dim length;  // Of the result.

  std::int64_t common() const { return std::gcd(slide.step, slide.dilation); }
  std::int64_t tap_step() const { return slide.step / common(); }
  Dim first_cell() const { return floor_div(slide.before, slide.step); }
  Dim cells() const { return ceil_div(slide.before + length, slide.step) - first_cell(); }

  // Every phase, in order.
  std::vector<PhaseRun> runs(ir::ShapeEnv& env) const {
    const std::int64_t stride = slide.step;
    if (stride == 1) return {{.phases = 1, .taps = slide.size}};
    const std::int64_t size = env.specialize(slide.size, "the size of the kernel");
    std::vector<PhaseRun> runs;
    if (slide.dilation == 1) {
      const std::int64_t longer = size % stride;
      if (longer > 0) runs.push_back({longer, 0, (size / stride) + 1});
      runs.push_back({stride - longer, longer, size / stride});
      return runs;
    }
    if (std::cmp_greater(stride, kMostContractions)) {
      unsupported("a dilation with a stride of more than {}", kMostContractions);
    }
    runs.assign(stride, {.phases = 1});
    for (std::int64_t tap = 0; tap < std::min(size, tap_step()); ++tap) {
      const std::int64_t position = tap * slide.dilation;
      runs[position % stride] = {1, tap, ir::ceil_div(size - tap, tap_step()), position / stride};
    }
    return runs;
  }
};

class TransposedConvolution {
 public:
  // `x` is [N, spatial..., G * Cg] and `filter` is [G, Cg, Og, sizes...].
  TransposedConvolution(Value x, Value filter, std::int64_t groups,
                        std::vector<TransposedAxis> axes)
      : x_(x), filter_(filter), groups_(groups), rank_(axes.size()), axes_(std::move(axes)) {
    std::size_t contractions = 1;
    for (const TransposedAxis& axis : axes_) {
      contractions *= runs_.emplace_back(axis.runs(shapes(x))).size();
    }
    if (contractions > kMostContractions) {
      unsupported("dilations with strides whose product is more than {}", kMostContractions);
    }
  }

  // [N, lengths..., G * Og]
  Value result() const {
    Ints interleaved{0};
    Shape shape{x_.size(0)};
    for (const std::int64_t i : axis_range(0, rank_)) {
      interleaved.insert(interleaved.end(), {1 + i, static_cast<std::int64_t>(rank_) + 2 + i});
      shape.push_back(axes_[i].cells() * axes_[i].slide.step);
    }
    const auto group_axis = static_cast<std::int64_t>(rank_) + 1;
    interleaved.insert(interleaved.end(), {group_axis, 2 * group_axis});
    shape.push_back(filter_.size(2) * groups_);
    Value y = reshaped(permuted(all_phases({}), interleaved), shape);
    for (std::size_t i = 0; i < rank_; ++i) {
      const auto& [slide, length] = axes_[i];
      y = slice_along(y, 1 + i, mod(slide.before, slide.step), length);
    }
    return y;
  }

 private:
  // [N, cells..., G, phases..., Og], for one run on each of the first axes and all on the others.
  Value all_phases(const std::vector<PhaseRun>& chosen) const {
    if (chosen.size() == rank_) return contraction(chosen);
    Values parts;
    for (const PhaseRun& run : runs_[chosen.size()]) {
      std::vector<PhaseRun> longer = chosen;
      longer.push_back(run);
      parts.push_back(all_phases(longer));
    }
    return joined(parts, rank_ + 2 + chosen.size());
  }

  // The phases of a run share their inputs, so they act as more output channels.
  Value contraction(const std::vector<PhaseRun>& runs) const {
    Slides inputs;
    Slides taps;
    Shape shape{x_.size(0), groups_, filter_.size(2)};
    Dim outputs = filter_.size(2);
    for (std::size_t i = 0; i < rank_; ++i) {
      const TransposedAxis& axis = axes_[i];
      const PhaseRun& run = runs[i];
      Slide input{run.taps, axis.cells(), 1, axis.slide.dilation / axis.common()};
      input.before = input.span() - 1 + run.lag - axis.first_cell();
      input.after = input.reach() - input.before - x_.size(1 + i);
      inputs.push_back(input);
      taps.push_back({run.taps, run.phases, 1, axis.tap_step(), -run.first_tap});
      shape.insert(shape.begin() + 1 + i, axis.cells());
      shape.insert(shape.end() - 1, run.phases);
      outputs = outputs * run.phases;
    }
    if (std::ranges::any_of(runs, [](const PhaseRun& run) { return run.taps == 0; })) {
      return filled(x_.graph(), shape, kZero, x_.dtype());
    }
    // From [G, Cg, Og, phases..., taps...] to [G, phases..., Og, Cg, reversed taps...].
    Value weights = moved_axis(windows(filter_, 3, taps, kZero), 1, rank_ + 2);
    weights = moved_axis(weights, 1, rank_ + 1);
    weights = flip(weights, axis_range(rank_ + 3, weights.rank()));
    return reshaped(correlated(x_, weights, inputs, groups_, filter_.size(1), outputs), shape);
  }

  Value x_;
  Value filter_;
  std::int64_t groups_;
  std::size_t rank_;
  std::vector<TransposedAxis> axes_;
  std::vector<std::vector<PhaseRun>> runs_;
};

std::vector<TransposedAxis> transposed_axes(ir::ShapeEnv& env, const Shape& lengths,
                                            const Slides& slides, const Ints& output_padding,
                                            const Shape& output_size) {
  for (const std::size_t given : {output_padding.size(), output_size.size()}) {
    if (given != 0 && given != slides.size()) {
      fail("expected {} numbers in 'output_padding' or 'output_size', got {}", slides.size(),
           given);
    }
  }
  std::vector<TransposedAxis> axes;
  for (std::size_t i = 0; i < slides.size(); ++i) {
    const Slide& slide = slides[i];
    Dim length = (lengths[i] - 1) * slide.step + slide.span() - slide.before - slide.after;
    if (!output_size.empty()) {
      env.require_at_least(output_size[i], length, "'output_size'");
      env.require_at_least(length + slide.step - 1, output_size[i], "the largest 'output_size'");
      length = output_size[i];
    } else if (!output_padding.empty()) {
      const std::int64_t limit = std::max(slide.step, slide.dilation);
      if (output_padding[i] < 0 || output_padding[i] >= limit) {
        fail("expected an 'output_padding' in [0, {}), got {}", limit, output_padding[i]);
      }
      length = length + output_padding[i];
    }
    env.require_at_least(length, 0, fmt::format("the size of spatial axis {} of the result", i));
    axes.push_back({slide, length});
  }
  return axes;
}

Value transposed_convolution(Value x, Value filter, std::size_t rank, std::int64_t groups,
                             const SlideOptions& options, const Ints& output_padding,
                             const Shape& output_size, std::string_view data_format) {
  const std::string what = "the input channels of " + check_operands(x, filter, rank, groups);
  const std::size_t channels = is_channels_last(data_format) ? rank + 1 : 1;
  ir::ShapeEnv& env = shapes(x);
  env.require_equal(x.size(channels), filter.size(0), what);
  const Dim group_inputs = env.exact_quotient(filter.size(0), groups, what);
  x = moved_axis(x, channels, rank + 1);
  const Shape lengths = sizes_along(x, 1, rank);
  const Slides slides = padded_slides(env, lengths, sizes_along(filter, 2, rank), options);
  const TransposedConvolution convolution(
      x, reshaped(filter, spliced(filter.shape(), 0, 1, {groups, group_inputs})), groups,
      transposed_axes(env, lengths, slides, output_padding, output_size));
  return moved_axis(convolution.result(), rank + 1, channels);
}

}  // namespace

Value conv2d(Value x, Value filter, const Ints& strides, const Ints& paddings,
             const Ints& dilations, std::int64_t groups, const std::string& padding_algorithm,
             const std::string& data_format) {
  return convolution(x, filter, 2, groups, {strides, paddings, dilations, padding_algorithm},
                     data_format);
}

Value conv3d(Value x, Value filter, const Ints& strides, const Ints& paddings,
             const Ints& dilations, std::int64_t groups, const std::string& padding_algorithm,
             const std::string& data_format) {
  return convolution(x, filter, 3, groups, {strides, paddings, dilations, padding_algorithm},
                     data_format);
}

Value conv2d_transpose(Value x, Value filter, const Ints& strides, const Ints& paddings,
                       const Ints& dilations, std::int64_t groups, const Ints& output_padding,
                       const Shape& output_size, const std::string& padding_algorithm,
                       const std::string& data_format) {
  return transposed_convolution(x, filter, 2, groups,
                                {strides, paddings, dilations, padding_algorithm}, output_padding,
                                output_size, data_format);
}

Value conv3d_transpose(Value x, Value filter, const Ints& strides, const Ints& paddings,
                       const Ints& dilations, std::int64_t groups, const Ints& output_padding,
                       const Shape& output_size, const std::string& padding_algorithm,
                       const std::string& data_format) {
  return transposed_convolution(x, filter, 3, groups,
                                {strides, paddings, dilations, padding_algorithm}, output_padding,
                                output_size, data_format);
}

}  // namespace canela::decomp::rules
