#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "ir/graph.h"

namespace canela::passes {

/// A part of a program that needs no size that it computes itself.
///
/// A phase's inputs are the program's, and then `takes`. The last phase has the program's outputs
/// and writes. Any other outputs the tensors that it hands on, then its `observations` as 0-D
/// tensors.
struct Phase {
  std::shared_ptr<const ir::Graph> graph;
  /// The tensors read from earlier phases, as positions among all that the phases hand on.
  std::vector<std::size_t> takes = {};
  /// The entries of `takes` that no later phase reads.
  std::vector<std::size_t> drops = {};
  std::size_t observations = 0;
};

/// Cuts a graph of primitives where sizes are observed. Every op runs as late as it can, so that
/// it fuses with its consumers.
std::vector<Phase> cut_into_phases(const std::shared_ptr<const ir::Graph>& graph);

}  // namespace canela::passes
