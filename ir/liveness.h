#pragma once

#include <cstddef>
#include <unordered_map>
#include <unordered_set>

#include "ir/graph.h"

namespace canela::ir {

/// The part of a graph, regions included, that some of its values depend on. Every `prim.observe`
/// is live too.
struct Liveness {
  Liveness() = default;
  /// The search starts at `roots`, and stops at the values that are `given`.
  Liveness(const Graph& graph, const Values& roots, const Values& given = {});

  std::unordered_set<const Node*> nodes;
  /// How often each live value is an operand, a yield or a root.
  std::unordered_map<Value, std::size_t> uses;
};

}  // namespace canela::ir
