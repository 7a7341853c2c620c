#pragma once

#include <vector>

#include "driver/piece.h"

namespace canela::driver {

using TensorArray = std::vector<Item>;

/// A position that may count from the end. Throws unless it is in the array.
std::size_t position_in(const TensorArray& array, std::int64_t index);

/// The results of `array_to_tensor`.
std::pair<Item, Item> join(const TensorArray& array, std::int64_t axis, bool stacks, Device device,
                           Stream stream);

}  // namespace canela::driver
