#pragma once

#include <unordered_set>

#include "fusion/backend.h"
#include "ir/graph.h"

namespace canela::fusion {

/// Chooses the values that get a buffer. Every other value is computed where it is used.
///
/// The choice errs towards a buffer: grouping turns one that stays inside a kernel into a tile's
/// scratch memory or a register. No reshape is chosen, since it shares its operand's buffer.
std::unordered_set<ir::Value> choose_materialized(const ir::Graph& graph, Recomputation costs);

}  // namespace canela::fusion
