// Boxes, one coordinate at a time.
#pragma once

#include <array>

#include "decomp/vocabulary.h"

namespace canela::decomp {

/// Where boxes start and end along one axis.
struct Extent {
  Value low;
  Value high;

  Value length() const { return high - low; }
};
/// Along x, and along y.
using Corners = std::array<Extent, 2>;

/// From left, top, right and bottom on the last axis, which stays with size 1.
Corners corners_of(Value boxes, std::string_view name);
/// The reverse.
Value boxes_of(const Corners& corners);
/// `extra` is added to each length. An inverted box has none.
Value area_of(const Corners& corners, int extra);

/// `deltas` moves the centre of a prior box in units of its size, and then holds the logarithms of
/// the factors for that size, which count as at most `largest_log`.
Corners decoded_corners(const Corners& priors, Value deltas, int extra,
                        double largest_log = kInfinity);

}  // namespace canela::decomp
