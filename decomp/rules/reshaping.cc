// The rules of ops/reshaping.yaml.
#include <fmt/format.h>

#include <algorithm>

#include "decomp/rules.gen.h"

namespace canela::decomp::rules {
namespace {

// An entry of 0 copies the size of the same axis, unless the tensor is empty.
Dim copied_if_zero(Value x, std::size_t axis, const Dim& entry) {
  ir::ShapeEnv& env = shapes(x);
  const Dim count = x.numel();
  if (axis >= x.rank() || env.known_at_least(entry, 1) || divide_exactly(count, entry))
    return entry;
  if (entry == 0) return env.decide_at_least(count, x.size(axis), true) ? x.size(axis) : entry;
  return env.decide_at_least(entry, min(count, 1), true) ? entry : x.size(axis);
}

// Paddle works out a -1 with the zeros struck from both shapes, so sizes on both sides cancel
// whatever their values. Any other zero changes the answer.
Dim remaining_size(Value x, const Shape& given) {
  ir::ShapeEnv& env = shapes(x);
  Shape sizes = x.shape();
  Shape unmatched;
  for (const Dim& entry : env.resolve(given)) {
    if (const auto match = std::ranges::find(sizes, entry); match != sizes.end()) {
      sizes.erase(match);
    } else {
      unmatched.push_back(entry);
    }
  }
  if (!env.decide_at_least(ir::product(unmatched), 1, true)) {
    const auto is_zero = [&](const Dim& size) { return !env.decide_at_least(size, 1, true); };
    if (std::erase_if(sizes, is_zero) != std::erase_if(unmatched, is_zero)) {
      fail("cannot work out the -1 in reshaping the empty {}", x.type().str());
    }
  }
  const Dim divisor = ir::product(unmatched);
  if (const auto quotient = divide_exactly(ir::product(sizes), divisor)) return *quotient;
  return env.exact_quotient(ir::product(sizes), divisor, "the elements that -1 must share out");
}

Value rearranged(Value x, const Shape& split, const Ints& perm, const Shape& merged) {
  return reshaped(permuted(reshaped(x, split), perm), merged);
}

Value channels_first(Value x, const std::string& data_format, std::int64_t factor) {
  require_rank(x, 4, "x");
  shapes(x).require_at_least(factor, 1, "the factor");
  return is_channels_last(data_format) ? permuted(x, {0, 3, 1, 2}) : x;
}

Value in_format(Value x, const std::string& data_format) {
  return is_channels_last(data_format) ? permuted(x, {0, 2, 3, 1}) : x;
}

}  // namespace

// Values have no strides, so there is nothing to do: `simplify` cancels the two reshapes.
Value contiguous(Value x) { return prim::reshape(prim::reshape(x, {x.numel()}), x.shape()); }

Value reshape(Value x, const Shape& shape) {
  Shape sizes;
  std::optional<std::size_t> open;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shapes(x).decide_at_least(shape[axis], 0, true)) {
      sizes.push_back(copied_if_zero(x, axis, shape[axis]));
      continue;
    }
    shapes(x).require_equal(shape[axis], -1, "a negative entry of 'shape'");
    if (open) fail("expected at most one -1 in 'shape', got {}", ir::to_string(shape));
    open = axis;
  }
  return reshaped(x, open ? spliced(sizes, *open, 0, {remaining_size(x, sizes)}) : sizes);
}

Value flatten(Value x, std::int64_t start_axis, std::int64_t stop_axis) {
  if (x.rank() == 0) return reshaped(x, {1});
  const std::size_t first = checked_axis(start_axis, x.rank());
  const std::size_t end = checked_axis(stop_axis, x.rank()) + 1;
  if (first >= end) fail("expected start_axis <= stop_axis, got {} and {}", start_axis, stop_axis);
  return reshaped(x,
                  spliced(x.shape(), first, end - first, {count_along(x, axis_range(first, end))}));
}

// A dynamic axis is likely to be 1 if the program names it.
Value squeeze(Value x, const Ints& axis) {
  if (x.rank() == 0) return x;
  Ints dropped;
  for (const std::int64_t named : axis.empty() ? axis_range(0, x.rank()) : axis) {
    const std::size_t candidate = checked_axis(named, x.rank());
    if (shapes(x).decide_equal(x.size(candidate), 1, !axis.empty())) dropped.push_back(candidate);
  }
  return reshaped(x, without_axes(x.shape(), dropped));
}

Value unsqueeze(Value x, const Ints& axis) {
  Shape shape = x.shape();
  for (const std::int64_t place : axis) {
    shape = spliced(shape, checked_axis(place, shape.size() + 1), 0, {1});
  }
  return reshaped(x, shape);
}

Value transpose(Value x, const Ints& perm) {
  Ints axes;
  for (const std::int64_t axis : perm) axes.push_back(checked_axis(axis, x.rank()));
  return permuted(x, axes);
}

Values broadcast_tensors(const Values& input) { return broadcast_together(input); }

Value expand(Value x, const Shape& shape) {
  if (shape.size() < x.rank()) fail("cannot expand {} to {}", x.type().str(), ir::to_string(shape));
  const std::size_t added = shape.size() - x.rank();
  Shape sizes = shape;
  for (std::size_t axis = added; axis < shape.size(); ++axis) {
    if (shapes(x).decide_at_least(shape[axis], 0, true)) continue;
    shapes(x).require_equal(shape[axis], -1, "a negative entry of 'shape'");
    sizes[axis] = x.size(axis - added);
  }
  // Settles, where it can, whether a dynamic axis is repeated.
  for (std::size_t axis = added; axis < shape.size(); ++axis) {
    if (shapes(x).known_equal(sizes[axis], 1)) continue;
    shapes(x).broadcast(sizes[axis], x.size(axis - added),
                        fmt::format("the size of axis {}", axis));
  }
  return broadcast_to(x, sizes);
}

Value expand_as(Value x, Value y, const Shape& target_shape) {
  return expand(x, y ? y.shape() : target_shape);
}

Value tile(Value x, const Shape& repeat_times) {
  const std::size_t rank = std::max(x.rank(), repeat_times.size());
  const Shape sizes = spliced(x.shape(), 0, 0, Shape(rank - x.rank(), 1));
  const Shape repeats = spliced(repeat_times, 0, 0, Shape(rank - repeat_times.size(), 1));
  Shape once;
  Shape repeated;
  Shape merged;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    shapes(x).require_at_least(repeats[axis], 0, "an entry of 'repeat_times'");
    if (repeats[axis] != 1) {
      once.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    once.push_back(sizes[axis]);
    repeated.push_back(sizes[axis]);
    merged.push_back(repeats[axis] * sizes[axis]);
  }
  return reshaped(broadcast_to(reshaped(x, once), repeated), merged);
}

Value repeat_interleave(Value x, std::int64_t repeats, std::int64_t axis) {
  return each_repeated(x, checked_axis(axis, x.rank()), repeats);
}

Value pixel_shuffle(Value x, std::int64_t upscale_factor, const std::string& data_format) {
  const Dim r = upscale_factor;
  x = channels_first(x, data_format, upscale_factor);
  const Dim c = shapes(x).exact_quotient(x.size(1), r * r, "the number of channels");
  return in_format(rearranged(x, {x.size(0), c, r, r, x.size(2), x.size(3)}, {0, 1, 4, 2, 5, 3},
                              {x.size(0), c, x.size(2) * r, x.size(3) * r}),
                   data_format);
}

Value pixel_unshuffle(Value x, std::int64_t downscale_factor, const std::string& data_format) {
  const Dim r = downscale_factor;
  x = channels_first(x, data_format, downscale_factor);
  const Dim h = shapes(x).exact_quotient(x.size(2), r, "the height");
  const Dim w = shapes(x).exact_quotient(x.size(3), r, "the width");
  return in_format(rearranged(x, {x.size(0), x.size(1), h, r, w, r}, {0, 1, 3, 5, 2, 4},
                              {x.size(0), x.size(1) * r * r, h, w}),
                   data_format);
}

Value channel_shuffle(Value x, std::int64_t groups, const std::string& data_format) {
  x = channels_first(x, data_format, groups);
  const Dim c = shapes(x).exact_quotient(x.size(1), groups, "the number of channels");
  return in_format(rearranged(x, spliced(x.shape(), 1, 1, {groups, c}), {0, 2, 1, 3, 4}, x.shape()),
                   data_format);
}

}  // namespace canela::decomp::rules
