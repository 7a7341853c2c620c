// How a stage walks through memory.
#pragma once

#include <optional>
#include <vector>

#include "fusion/kernel/kernel.h"

namespace canela::fusion {

/// The tile's, then the stage's own.
std::vector<Dim> indices_of(const Nest& nest, const Stage& stage);

/// The access with the most indices, which is the one that moves the most data.
Dim main_address(const std::vector<Dim>& addresses, const std::vector<Dim>& indices);

/// The first of the indices along which the address moves by `stride`.
std::optional<Dim> index_moving(const Dim& address, const std::vector<Dim>& indices,
                                std::int64_t stride);

/// The index along which the stage writes consecutive elements or, if it only reduces, reads them.
std::optional<Dim> contiguous_index(const Nest& nest, const Stage& stage);

}  // namespace canela::fusion
