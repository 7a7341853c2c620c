#pragma once

#include <vector>

#include "driver/control_flow/subprogram.h"

namespace canela::driver {

using TensorArray = std::vector<FlowTensor>;

/// Resolves an index that may count from the end. Throws unless it is in the array.
std::size_t position_in(const TensorArray& array, std::int64_t index);

/// The static axes of a tensor of `rank` that is joined along `axis`, given those of its parts.
StaticAxes static_axes_of_join(StaticAxes parts, std::int64_t rank, std::int64_t axis, bool stacks);

/// The results of `array_to_tensor`.
std::pair<FlowTensor, FlowTensor> join(const TensorArray& array, std::int64_t axis, bool stacks,
                                       Device device, Stream stream);

}  // namespace canela::driver
