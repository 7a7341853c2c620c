// Whether a tile reads only what the same tile stored, which is what makes fusion legal.
#pragma once

#include <optional>
#include <unordered_set>

#include "fusion/kernel/integer_sets.h"
#include "fusion/kernel/kernel.h"

namespace canela::fusion {

/// Where `load` finds its element among those that one tile of `store` writes, packed densely.
/// Nothing unless it is proved that the loading tile is the one that wrote it.
std::optional<Dim> address_in_tile(const KernelProgram& program, IntegerSets& sets,
                                   const std::vector<Dim>& tile, const Store& store,
                                   const Expr& load);

/// Keeps the stores to results, to `read`, and to what those stores read.
void drop_unread_stores(const KernelProgram& program, Nest& nest,
                        std::unordered_set<BufferId> read);

/// Replaces each local buffer by one of this kind, with a share for every value of some of the
/// tile's `indices`. Returns the new buffers.
std::vector<BufferId> repeat_locals(KernelProgram& program, Nest& nest,
                                    const std::vector<Dim>& indices, Buffer::Kind kind);

/// Shrinks each temporary that only this nest reads to one tile's share, and drops the stores
/// that nothing reads.
void localize(KernelProgram& program, IntegerSets& sets, Nest& nest,
              const std::unordered_set<BufferId>& read_elsewhere);

}  // namespace canela::fusion
