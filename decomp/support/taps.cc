#include "decomp/support/taps.h"

namespace canela::decomp {
namespace {

Tap tap_at(Value coordinate, Value weight, const Dim& size) {
  const Value is_inside =
      (coordinate >= 0) & (coordinate < size_value(coordinate.graph(), size, coordinate.dtype()));
  // Few processors convert vectors of floats straight to int64.
  return {as(as(select(is_inside, coordinate, 0), i32), i64), is_inside, weight};
}

// Every combination of one tap along each axis.
Taps crossed_taps(const Values& coordinates, const Shape& sizes, auto taps_along) {
  Taps all = taps_along(coordinates[0], sizes[0]);
  for (std::size_t axis = 1; axis < sizes.size(); ++axis) {
    const Value size = size_value(coordinates[0].graph(), sizes[axis]);
    const Taps along = taps_along(coordinates[axis], sizes[axis]);
    Taps longer;
    longer.reserve(all.size() * along.size());
    for (const Tap& outer : all) {
      for (const Tap& inner : along) {
        longer.push_back({outer.position * size + inner.position, outer.is_inside & inner.is_inside,
                          outer.weight * inner.weight});
      }
    }
    all = std::move(longer);
  }
  return all;
}

Value weighted_taps(const Taps& taps, auto read) {
  Value total;
  for (const Tap& tap : taps) {
    const Value term = read(tap) * tap.weight;
    total = total ? total + term : term;
  }
  return total;
}

}  // namespace

Taps nearest_taps(const Values& coordinates, const Shape& sizes) {
  return crossed_taps(coordinates, sizes, [](Value coordinate, const Dim& size) {
    return Taps{
        tap_at(coordinate, prim::scalar(coordinate.graph(), 1.0, coordinate.dtype()), size)};
  });
}

Taps linear_taps(const Values& coordinates, const Shape& sizes) {
  return crossed_taps(coordinates, sizes, [](Value coordinate, const Dim& size) {
    const Value low = prim::floor(coordinate);
    const Value high = low + 1;
    return Taps{tap_at(low, high - coordinate, size), tap_at(high, coordinate - low, size)};
  });
}

Value as_planes(Value x) {
  return reshaped(x, {x.size(0), x.size(1), count_along(x, axis_range(2, x.rank()))});
}

Value sampled_planes(Value planes, Value image, const Taps& taps) {
  return weighted_taps(taps, [&](const Tap& tap) {
    const Shape shape = with_size(tap.position.shape(), 1, planes.size(1));
    const Value channel = iota_along(planes.graph(), shape, 1);
    return select(tap.is_inside, widen(gathered(planes, {image, channel, tap.position}, shape)), 0);
  });
}

Value as_pixels(Value planes) {
  const Value zeros =
      filled(planes.graph(), {planes.size(0), 1, planes.size(1)}, 0.0, planes.dtype());
  return joined({permuted(planes, {0, 2, 1}), zeros}, 1);
}

Value sampled_pixels(Value pixels, Value image, const Taps& taps) {
  const Value last = size_value(pixels.graph(), pixels.size(1) - 1);
  return weighted_taps(taps, [&](const Tap& tap) {
    const std::size_t count = pixels.rank() - 2;
    const std::size_t first = tap.position.rank() - count;
    const Shape shape = spliced(tap.position.shape(), first, count, sizes_along(pixels, 2, count));
    Values all{image, select(tap.is_inside, tap.position, last)};
    for (std::size_t axis = first; axis < shape.size(); ++axis) {
      all.push_back(iota_along(pixels.graph(), shape, axis));
    }
    return widen(gathered(pixels, all, shape));
  });
}

}  // namespace canela::decomp
