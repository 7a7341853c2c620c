// Whether a tile reads only what the same tile stored, which is what makes fusion legal.
#pragma once

#include <optional>
#include <unordered_set>

#include "fusion/integer_sets.h"
#include "fusion/kernel.h"

namespace canela::fusion {

/// Where `load` finds its element among those that one tile of `store` writes, packed densely.
/// Nothing unless it is proved that the loading tile is the one that wrote it.
std::optional<Dim> address_in_tile(const KernelProgram& program, IntegerSets& sets,
                                   const std::vector<Dim>& tile, const Store& store,
                                   const Expr& load);

/// Shrinks each temporary that only this nest reads to one tile's share, and drops the stores
/// that nothing reads.
void localize(KernelProgram& program, IntegerSets& sets, Nest& nest,
              const std::unordered_set<BufferId>& read_elsewhere);

}  // namespace canela::fusion
