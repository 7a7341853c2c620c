#pragma once

#include <unordered_set>

#include "fusion/grouping/policy.h"
#include "ir/graph.h"

namespace canela::fusion {

/// Chooses the values that get a buffer. Every other value is computed where it is used.
///
/// The choice errs towards a buffer: grouping turns one that stays inside a kernel into a tile's
/// scratch memory or a register. No reshape is chosen, since it shares its operand's buffer.
std::unordered_set<ir::Value> choose_materialized(const ir::Graph& graph, Recomputation costs);

/// Whether it is a concat whose parts are each stored by a nest of their own. That is for many
/// parts with sizes that only the signature knows to be sound, so that no loop can be cut at them.
bool is_stored_in_parts(const ir::Node& node);

}  // namespace canela::fusion
