// A size is compiled in until it is seen to change. From then on it is a symbol.
#pragma once

#include <algorithm>
#include <bitset>
#include <string_view>

#include "ir/type.h"

namespace canela::driver {

/// The axes whose size has been the same in every call.
using StaticAxes = std::bitset<ir::kMaxRank>;

/// Whether a tensor of these sizes has the shape's rank and its constant sizes.
inline bool admits(const ir::Shape& shape, const std::vector<std::int64_t>& sizes) {
  return std::ranges::equal(sizes, shape, [](std::int64_t size, const ir::Dim& dim) {
    return size >= 0 && dim.as_constant().value_or(size) == size;
  });
}

/// The axes along which both shapes have the same constant size. Their ranks must be equal.
inline StaticAxes equal_static_axes(const ir::Shape& a, const ir::Shape& b) {
  StaticAxes axes;
  for (std::size_t axis = 0; axis < a.size(); ++axis)
    axes[axis] = a[axis].as_constant() && a[axis] == b[axis];
  return axes;
}

/// The shape with a symbol such as `stem_2` for each constant size that is not `kept`.
inline ir::Shape generalized(ir::Shape shape, StaticAxes kept, std::string_view stem) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (kept[axis] || !shape[axis].as_constant()) continue;
    shape[axis] = ir::Dim::symbol(std::string(stem) + "_" + std::to_string(axis));
  }
  return shape;
}

}  // namespace canela::driver
