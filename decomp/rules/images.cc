// The rules of ops/images.yaml.
#include <algorithm>

#include "decomp/rules.gen.h"
#include "decomp/support/sliding.h"

namespace canela::decomp::rules {
namespace {

// Up to this many elements in a patch, fold has a term for each.
constexpr std::int64_t kMostShiftedPlanes = 49;

// With strides of 1, each element of the patches makes a shifted image, which is read in order.
// `patches` is [N, C, kernel..., counts...].
Value sum_of_shifted(Value patches, const Slides& slides, const Ints& kernel, const Shape& shape) {
  const auto shift = [&](std::size_t axis, std::int64_t element) {
    const Slide& slide = slides[axis];
    return Slide{
        .size = 1, .count = shape[2 + axis], .before = -slide.before + (element * slide.dilation)};
  };
  Value total;
  for (std::int64_t i = 0; i < kernel[0]; ++i) {
    for (std::int64_t j = 0; j < kernel[1]; ++j) {
      const Value plane = slice_along(slice_along(patches, 2, i, 1), 3, j, 1);
      const Value term = reshaped(windows(plane, 4, {shift(0, i), shift(1, j)}, 0.0), shape);
      total = total ? total + term : term;
    }
  }
  return total;
}

}  // namespace

Value affine_channel(Value x, Value scale, Value bias, const std::string& data_layout) {
  require_min_rank(x, 2, "x");
  // Unlike other ops, this one takes "AnyLayout" to have its channels last.
  const std::size_t channels = data_layout == "NCHW" ? 1 : x.rank() - 1;
  return x * along_axis(scale, x, channels, "scale") + along_axis(bias, x, channels, "bias");
}

Value maxout(Value x, std::int64_t groups, std::int64_t axis) {
  const std::size_t channels = checked_axis(axis, x.rank());
  shapes(x).require_at_least(groups, 1, "'groups'");
  const Dim kept = shapes(x).exact_quotient(x.size(channels), groups, "the number of channels");
  return max(reshaped(x, spliced(x.shape(), channels, 1, {kept, groups})),
             axis_range(channels + 1, channels + 2), false);
}

Value temporal_shift(Value x, std::int64_t seg_num, double shift_ratio,
                     const std::string& data_format) {
  require_rank(x, 4, "x");
  ir::ShapeEnv& env = shapes(x);
  env.require_at_least(seg_num, 1, "'seg_num'");
  if (const bool is_valid = shift_ratio >= 0 && shift_ratio <= 0.5; !is_valid) {
    fail("expected a 'shift_ratio' in [0, 0.5], got {}", shift_ratio);
  }
  const Dim clips = env.exact_quotient(x.size(0), seg_num, "the number of frames");
  const Value frames = reshaped(x, spliced(x.shape(), 0, 1, {clips, seg_num}));
  const std::size_t axis = is_channels_last(data_format) ? 4 : 2;
  const std::int64_t channels = env.specialize(frames.size(axis), "the number of channels");
  const float share = static_cast<float>(channels) * static_cast<float>(shift_ratio);
  const auto delayed = [&](std::int64_t begin, std::int64_t end, std::int64_t delay) {
    return placed(slice_along(frames, axis, begin, end - begin), 1, delay, seg_num);
  };
  const auto first = static_cast<std::int64_t>(share);
  const auto second = static_cast<std::int64_t>(2 * share);
  return reshaped(
      joined({delayed(0, first, 1), delayed(first, second, -1), delayed(second, channels, 0)},
             axis),
      x.shape());
}

Value crop(Value x, const Shape& shape, const Shape& offsets) {
  if (shape.size() != x.rank() || offsets.size() != x.rank()) {
    fail("expected {} sizes and offsets, got {} and {}", x.rank(), shape.size(), offsets.size());
  }
  ir::ShapeEnv& env = shapes(x);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim rest = x.size(axis) - offsets[axis];
    const Dim size = env.decide_equal(shape[axis], -1, /*likely=*/false) ? rest : shape[axis];
    env.require_at_least(offsets[axis], 0, fmt::format("the offset on axis {}", axis));
    env.require_at_least(size, 0, fmt::format("the new size of axis {}", axis));
    env.require_at_least(rest, size, fmt::format("what follows the offset on axis {}", axis));
    x = slice_along(x, axis, offsets[axis], size);
  }
  return x;
}

// Each result gathers from the windows that cover it, so nothing is scattered.
Value fold(Value x, const Shape& output_sizes, const Ints& kernel_sizes, const Ints& strides,
           const Ints& paddings, const Ints& dilations) {
  require_rank(x, 3, "x");
  if (output_sizes.size() != 2 || kernel_sizes.size() != 2 || paddings.size() != 4) {
    fail("expected 2 output sizes, 2 kernel sizes and 4 paddings, got {}, {} and {}",
         output_sizes.size(), kernel_sizes.size(), paddings.size());
  }
  if (std::ranges::min(paddings) < 0) fail("expected paddings of at least 0");
  Graph& graph = x.graph();
  ir::ShapeEnv& env = shapes(x);
  const Shape kernel(kernel_sizes.begin(), kernel_sizes.end());
  Slides slides =
      padded_slides(env, output_sizes, kernel,
                    {strides, {paddings[0], paddings[2], paddings[1], paddings[3]}, dilations});
  const Dim channels = env.exact_quotient(x.size(1), ir::product(kernel), "the size of axis 1");
  Shape shape{x.size(0), channels, output_sizes[0], output_sizes[1]};
  for (std::size_t i = 0; i < slides.size(); ++i) {
    Slide& slide = slides[i];
    const Dim length = output_sizes[i] + slide.before + slide.after;
    env.require_at_least(length, slide.span(), "the padded size of the result");
    slide.count = floor_div(length - slide.span(), slide.step) + 1;
    shape.push_back(ceil_div(slide.span(), slide.step));
  }
  env.require_equal(x.size(2), slides[0].count * slides[1].count, "the number of patches");

  const Value patches =
      reshaped(x, {x.size(0), channels, kernel[0], kernel[1], slides[0].count, slides[1].count});
  if (std::ranges::max(strides) == 1 && kernel_sizes[0] * kernel_sizes[1] <= kMostShiftedPlanes) {
    return sum_of_shifted(patches, slides, kernel_sizes, spliced(shape, 4, 2, {}));
  }
  const auto index = [&](std::size_t axis) { return iota_along(graph, shape, axis); };
  const Covering row = covering(slides[0], index(2), index(4));
  const Covering column = covering(slides[1], index(3), index(5));
  const Value terms = gathered(
      patches, {index(0), index(1), row.element, column.element, row.window, column.window}, shape);
  return sum(select(row.is_real & column.is_real, terms, 0), {4, 5}, false, {});
}

Value unpool(Value x, Value indices, const Shape& output_size) {
  require_min_rank(x, 3, "x");
  require_shape(indices, x.shape(), "indices");
  const std::size_t rank = x.rank() - 2;
  if (output_size.size() != rank) {
    fail("expected {} numbers in 'output_size', got {}", rank, output_size.size());
  }
  Graph& graph = x.graph();
  for (const Dim& size : output_size) shapes(x).require_at_least(size, 0, "'output_size'");
  const Dim area = ir::product(output_size);
  const Shape planes{count_along(x, {0, 1}), count_along(x, axis_range(2, x.rank()))};
  const Value within = reshaped(decomp::indices(indices, "indices"), planes);
  const Value positions = checked(within, (within >= 0) & (within < size_value(graph, area)),
                                  "expected indices in [0, {})", area) +
                          iota_along(graph, planes, 0) * size_value(graph, area);
  const Value updates = reshaped(floats(x, "x"), {1, x.numel(), 1});
  const Value zeros = filled(graph, {1, planes[0] * area, 1}, 0.0, updates.dtype());
  const Value placed = prim::scatter(zeros, reshaped(positions, {x.numel()}), updates, "set");
  return as(reshaped(placed, spliced(x.shape(), 2, rank, output_size)), x.dtype());
}

}  // namespace canela::decomp::rules
