// Reading images at computed coordinates, with zeros around them.
#pragma once

#include <vector>

#include "decomp/vocabulary.h"

namespace canela::decomp {

/// One of the pixels that make up a sample.
struct Tap {
  /// Row-major over the spatial axes, and in range even where the pixel is not.
  Value position;
  Value is_inside;
  Value weight;
};
using Taps = std::vector<Tap>;

/// A coordinate all of whose taps are outside.
inline constexpr double kOutside = -2;

/// One tap for each point. `coordinates` holds whole numbers, in a tensor for each axis of `sizes`.
Taps nearest_taps(const Values& coordinates, const Shape& sizes);
/// The corners around each point, with the weights of multilinear interpolation.
Taps linear_taps(const Values& coordinates, const Shape& sizes);

/// x `[n, c, ...]` as `[n, c, positions]`.
Value as_planes(Value x);
/// The weighted sum of the taps, with channels on axis 1, where `image` and the taps have size 1.
Value sampled_planes(Value planes, Value image, const Taps& taps);

/// A copy of planes as `[n, positions + 1, c]`, which ends in a pixel of zeros. It pays where each
/// pixel is read several times, since whole vectors of channels can be loaded from it.
Value as_pixels(Value planes);
/// The weighted sum of the taps, channels-last. The channels of `pixels` may span several axes.
Value sampled_pixels(Value pixels, Value image, const Taps& taps);

}  // namespace canela::decomp
