// The rules of ops/sampling.yaml.
#include "decomp/rules.gen.h"
#include "decomp/support/sliding.h"
#include "decomp/support/taps.h"

namespace canela::decomp::rules {
namespace {

// With this many channels a channels-last copy pays, since taps then read and scatter whole
// vectors.
constexpr std::int64_t kFewestChannelsOfPixel = 8;

// Reflects a coordinate into [0, period / 2].
Value mirrored_into(Value coordinate, Value period) {
  const Value distance = prim::abs(coordinate);
  const Value rest = distance - prim::floor(distance / period) * period;
  return smaller(rest, period - rest);
}

// From [-1, 1] to pixels.
Value grid_coordinate(Value point, const Dim& size, const std::string& padding_mode,
                      bool align_corners) {
  const Value last = size_value(point.graph(), size - 1, point.dtype());
  const Value span = align_corners ? last : last + 1;
  const Value scaled = (point + 1) * (span * 0.5);
  const Value coordinate = align_corners ? scaled : scaled - 0.5;
  if (padding_mode == "zeros") return coordinate;
  if (padding_mode == "border") return clamp(coordinate, 0, last);
  if (padding_mode != "reflection") {
    fail("expected the padding mode zeros, border or reflection, got '{}'", padding_mode);
  }
  if (align_corners) return select(eq(last, 0), 0, mirrored_into(coordinate, 2 * span));
  return clamp(mirrored_into(coordinate + 0.5, 2 * span) - 0.5, 0, last);
}

Dim group_share(Value x, std::size_t axis, std::int64_t groups, std::string_view name) {
  if (groups < 1) fail("expected at least 1 group, got {}", groups);
  const Dim share = floor_div(x.size(axis), groups);
  shapes(x).require_equal(x.size(axis), share * groups,
                          fmt::format("the channels of '{}', in {} groups", name, groups));
  return share;
}

}  // namespace

Value affine_grid(Value input, const Shape& output_shape, bool align_corners) {
  if (output_shape.size() != 4 && output_shape.size() != 5) {
    fail("expected 4 or 5 sizes in 'output_shape', got {}", output_shape.size());
  }
  const auto axes = static_cast<std::int64_t>(output_shape.size()) - 2;
  require_rank(input, 3, "input");
  require_shape(input, {input.size(0), axes, axes + 1}, "input");
  Shape shape = spliced(output_shape, 0, 2, {input.size(0)});
  shape.emplace_back(axes);
  // The columns take x, y, perhaps z, and 1.
  const Values columns =
      unbind(reshaped(floats(input, "input"), spliced(input.shape(), 1, 0, Shape(axes, 1))), -1);
  Value grid = columns[axes];
  for (std::int64_t axis = 1; axis <= axes; ++axis) {
    const Value size = size_value(input.graph(), shape[axis], f64);
    const Value index = as(iota_along(input.graph(), shape, axis), f64);
    const Value point = align_corners ? 2 * index / (size - 1) : (2 * index + 1) / size;
    grid = grid + as(point - 1, input.dtype()) * columns[axes - axis];
  }
  return grid;
}

Value grid_sample(Value x, Value grid, const std::string& mode, const std::string& padding_mode,
                  bool align_corners) {
  if (x.rank() != 4 && x.rank() != 5) fail("expected 'x' of rank 4 or 5, got {}", x.type().str());
  if (mode != "bilinear" && mode != "nearest") {
    fail("expected the mode bilinear or nearest, got '{}'", mode);
  }
  require_rank(grid, x.rank(), "grid");
  const auto axes = static_cast<std::int64_t>(x.rank()) - 2;
  const Shape sizes = sizes_along(x, 2, axes);
  const Shape shape = spliced(x.shape(), 2, axes, sizes_along(grid, 1, axes));
  require_shape(grid, with_size(with_size(grid.shape(), 0, x.size(0)), axes + 1, axes), "grid");
  const Dim count = count_along(grid, axis_range(1, axes + 1));
  const bool has_pixels = x.size(1).as_constant().value_or(0) >= kFewestChannelsOfPixel;
  const Shape listed =
      has_pixels ? Shape{x.size(0), count, 1, axes} : Shape{x.size(0), 1, count, axes};
  const Values points = unbind(reshaped(floats(grid, "grid"), listed), -1);
  Values coordinates(axes);
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    coordinates[axis] =
        grid_coordinate(points[axes - 1 - axis], sizes[axis], padding_mode, align_corners);
    if (mode == "nearest") coordinates[axis] = prim::rint(coordinates[axis]);
  }
  const Taps taps = (mode == "nearest" ? nearest_taps : linear_taps)(coordinates, sizes);
  const Value image = iota_along(x.graph(), points[0].shape(), 0);
  if (!has_pixels) return reshaped(sampled_planes(as_planes(x), image, taps), shape);
  return reshaped(permuted(sampled_pixels(as_pixels(as_planes(x)), image, taps), {0, 2, 1}), shape);
}

Value deformable_conv(Value x, Value offset, Value filter, Value mask, const Ints& strides,
                      const Ints& paddings, const Ints& dilations, std::int64_t deformable_groups,
                      std::int64_t groups) {
  require_rank(floats(x, "x"), 4, "x");
  require_rank(filter, 4, "filter");
  if (paddings.size() != 2) fail("expected 2 paddings, got {}", paddings.size());
  Graph& graph = x.graph();
  const Dim moved_together = group_share(x, 1, deformable_groups, "x");
  const Dim inputs = group_share(x, 1, groups, "x");
  const Dim outputs = group_share(filter, 0, groups, "filter");
  require_shape(filter, with_size(filter.shape(), 1, inputs), "filter");
  const Slides slides =
      fitted_slides(x, 2, sizes_along(filter, 2, 2), {strides, paddings, dilations});
  const Dim batch = x.size(0);
  const Dim window = count_along(filter, {2, 3});
  const Dim height = slides[0].count;
  const Dim width = slides[1].count;

  // The taps are [batch, height, width, window, deformable group, 1].
  const auto for_each_sample = [&](Value operand, std::int64_t count, std::string_view name) {
    require_shape(operand, {batch, deformable_groups * window * count, height, width}, name);
    return permuted(reshaped(operand, {batch, deformable_groups, window, count, height, width}),
                    {0, 4, 5, 2, 1, 3});
  };
  const Value shifts = for_each_sample(offset, 2, "offset");
  const Value element = iota_along(graph, shifts.shape(), 3);
  const Value window_width = size_value(graph, max(filter.size(3), 1));
  Values coordinates{element / window_width, element % window_width};
  for (int axis = 0; axis < 2; ++axis) {
    const Value usual = iota_along(graph, shifts.shape(), 1 + axis) * slides[axis].step +
                        (coordinates[axis] * slides[axis].dilation - paddings[axis]);
    const Value moved = as(usual, x.dtype()) + slice_along(shifts, 5, axis, 1);
    coordinates[axis] = select(prim::abs(moved) < kInfinity, moved, kOutside);
  }
  Taps taps = linear_taps(coordinates, sizes_along(x, 2, 2));
  if (mask) {
    const Value scale = for_each_sample(mask, 1, "mask");
    for (Tap& tap : taps) tap.weight = tap.weight * scale;
  }

  const Value pixels = as_pixels(as_planes(x));
  const Value columns =
      sampled_pixels(reshaped(pixels, {batch, pixels.size(1), deformable_groups, moved_together}),
                     iota_along(graph, shifts.shape(), 0), taps);
  const Value sums = prim::contract(
      permuted(reshaped(filter, {1, groups, outputs, 1, inputs, window}), {0, 1, 2, 3, 5, 4}),
      permuted(reshaped(columns, {batch, 1, height * width, window, groups, inputs}),
               {0, 4, 1, 2, 3, 5}),
      {4, 5});
  return reshaped(sums, {batch, filter.size(0), height, width});
}

}  // namespace canela::decomp::rules
