#include "decomp/support/corners.h"

namespace canela::decomp {

Corners corners_of(Value boxes, std::string_view name) {
  const std::size_t last = boxes.rank() - 1;
  require_shape(boxes, with_size(boxes.shape(), last, 4), name);
  const Value wide = floats(boxes, name);
  const auto side = [&](int i) { return slice_along(wide, last, i, 1); };
  return {{{side(0), side(2)}, {side(1), side(3)}}};
}

Value boxes_of(const Corners& corners) {
  const auto& [x, y] = corners;
  const Values sides = broadcast_together({x.low, y.low, x.high, y.high});
  return joined(sides, sides[0].rank() - 1);
}

Value area_of(const Corners& corners, int extra) {
  const auto& [x, y] = corners;
  return select((x.high < x.low) | (y.high < y.low), 0,
                (x.length() + extra) * (y.length() + extra));
}

Corners decoded_corners(const Corners& priors, Value deltas, int extra, double largest_log) {
  Corners decoded = corners_of(deltas, "deltas");
  for (int axis = 0; axis < 2; ++axis) {
    const auto [shift, log_factor] = decoded[axis];
    const Value size = priors[axis].length() + extra;
    const Value centre = shift * size + (priors[axis].low + size * 0.5);
    const Value half = prim::exp(smaller(log_factor, largest_log)) * size * 0.5;
    decoded[axis] = {centre - half, centre + half - extra};
  }
  return decoded;
}

}  // namespace canela::decomp
