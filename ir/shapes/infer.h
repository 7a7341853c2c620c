#pragma once

#include <vector>

#include "ir/graph.h"

namespace canela::ir {

/// The result types of a primitive with typed operands. The constraints on the operands' sizes are
/// added to the graph's ShapeEnv.
std::vector<Type> infer(Graph& graph, const Operation& operation);

}  // namespace canela::ir
