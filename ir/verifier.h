#pragma once

#include "ir/graph.h"

namespace canela::ir {

/// Throws unless each value is defined before its uses and in their scope, ops follow their
/// definitions and shape rules, writes fit their inputs, and the Signature binds every symbol.
void verify(const Graph& graph);

/// The part of `verify` that covers one of `graph.writes()`.
void verify_write(const Graph& graph, const Write& write);

/// Whether a typed value is known to have this type.
bool known_to_have(Value value, const Type& type);

}  // namespace canela::ir
