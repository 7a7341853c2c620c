#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"

namespace canela::passes {

/// A graph that takes a program's inputs and then a cotangent for each of its outputs, and gives
/// those outputs and then gradients.
struct Joint {
  const ir::Graph& graph;
  /// How many inputs the program itself has, before the cotangents.
  std::size_t inputs;

  std::size_t outputs() const { return graph.inputs().size() - inputs; }
  /// The program's outputs, then the values that it writes back.
  ir::Values forward_results() const;
  ir::Values gradients() const;
  /// For each value id, whether the value depends on a cotangent.
  std::vector<bool> follows_cotangents() const;
};

/// The values to save for the backward pass, in order. That pass recomputes (rematerializes)
/// whatever else it needs of the forward pass. The choice is a minimum cut, in bytes moved.
ir::Values choose_saved(const Joint& joint);

ir::Value behind_reshapes(ir::Value value);

}  // namespace canela::passes
