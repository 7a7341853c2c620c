// The intersection-over-union test of prim.suppress (non-maximum suppression). The interpreter and
// the CPU routine share it, since any difference in rounding changes which boxes are kept.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

#include "ir/error.h"

namespace canela::ir {

enum class Measure : std::uint8_t {
  /// The bare formula. A NaN suppresses nothing.
  plain,
  /// An inverted box has no area, and boxes that are apart give 0. A NaN suppresses.
  guarded,
  /// Like `guarded`, but with 1 added to each width and height.
  pixels,
};

inline Measure measure_named(std::string_view name) {
  if (name == "plain") return Measure::plain;
  if (name == "guarded") return Measure::guarded;
  if (name == "pixels") return Measure::pixels;
  fail("expected the measure plain, guarded or pixels, got '{}'", name);
}

/// Left, top, right, bottom.
template <class T>
using Box = std::array<T, 4>;

template <class T>
T area_of(const Box<T>& box, Measure measure) {
  const T extra = measure == Measure::pixels ? 1 : 0;
  if (measure != Measure::plain && (box[2] < box[0] || box[3] < box[1])) return 0;
  return (box[2] - box[0] + extra) * (box[3] - box[1] + extra);
}

/// Whether `box` overlaps `kept` by more than `threshold`. `areas` is the sum of their areas.
template <class T>
bool is_suppressed(const Box<T>& box, const Box<T>& kept, T areas, Measure measure, T threshold) {
  const T extra = measure == Measure::pixels ? 1 : 0;
  const T width = std::min(box[2], kept[2]) - std::max(box[0], kept[0]) + extra;
  const T height = std::min(box[3], kept[3]) - std::max(box[1], kept[1]) + extra;
  if (measure == Measure::plain) {
    const T shared = (width > 0 ? width : 0) * (height > 0 ? height : 0);
    return shared / (areas - shared) > threshold;
  }
  // No short circuits, so that a loop over kept boxes is vectorized.
  const int gaps =
      (kept[0] > box[2]) + (kept[2] < box[0]) + (kept[1] > box[3]) + (kept[3] < box[1]);
  const T ratio = width * height / (areas - width * height);
  return !((gaps > 0 ? 0 : ratio) <= threshold);
}

}  // namespace canela::ir
