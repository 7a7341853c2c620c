#pragma once

#include <memory>

#include "ir/graph.h"

namespace canela::passes {

/// Moves transpositions through a simplified graph until most of them cancel, so that a chain of
/// convolutions stays channels-last. Inputs, results and contractions keep their order of axes.
/// A graph without a contraction is returned as it is.
std::shared_ptr<ir::Graph> assign_layouts(std::shared_ptr<ir::Graph> graph);

}  // namespace canela::passes
