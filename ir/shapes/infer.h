#pragma once

#include <vector>

#include "ir/graph.h"

namespace canela::ir {

/// The result types of a primitive with typed operands. What its operands must satisfy is
/// required of the graph's ShapeEnv.
std::vector<Type> infer(Graph& graph, const Operation& operation);

}  // namespace canela::ir
