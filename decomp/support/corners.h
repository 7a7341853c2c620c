// Boxes, one coordinate at a time.
#pragma once

#include <array>

#include "decomp/vocabulary.h"

namespace canela::decomp {

/// Rounds a float attribute as Paddle does, which holds it in float32.
inline double as_float32(double number) { return static_cast<float>(number); }

/// Where boxes start and end along one axis.
struct Extent {
  Value low;
  Value high;

  Value length() const { return high - low; }
};
/// The extents of boxes along x and along y.
using Corners = std::array<Extent, 2>;

/// Splits boxes whose last axis holds left, top, right and bottom. That axis stays with size 1.
Corners corners_of(Value boxes, std::string_view name);
/// The inverse of `corners_of`.
Value boxes_of(const Corners& corners);
/// `extra` is added to each length. An inverted box has area 0.
Value area_of(const Corners& corners, int extra);

/// Applies R-CNN's box regression `deltas` (dx, dy, dw, dh) to prior boxes. The centre moves by dx
/// widths, and the width is multiplied by `exp(min(dw, largest_log))`; likewise along y.
Corners decoded_corners(const Corners& priors, Value deltas, int extra,
                        double largest_log = kInfinity);

}  // namespace canela::decomp
