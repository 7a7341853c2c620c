#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"

namespace canela::passes {

/// A graph that takes a program's inputs and then a cotangent for each of its outputs, and gives
/// those outputs and then gradients.
struct Joint {
  const ir::Graph& graph;
  /// The program's own.
  std::size_t inputs;

  std::size_t outputs() const { return graph.inputs().size() - inputs; }
  /// The program's outputs, then the values that it writes back.
  ir::Values forward_results() const;
  ir::Values gradients() const;
  /// By id, whether a value follows from a cotangent.
  std::vector<bool> follows_cotangents() const;
};

/// The values that the backward pass may take from memory, in order. It computes again whatever
/// else it needs of the forward pass. The choice is a minimum cut, in bytes moved.
ir::Values choose_saved(const Joint& joint);

ir::Value behind_reshapes(ir::Value value);

}  // namespace canela::passes
