#pragma once

#include <memory>

#include "ir/graph.h"

namespace canela::passes {

/// In a simplified graph, turns the constant scales and shifts that follow a float32 or float64
/// contraction with constant weights into `contract(x, w * scale) + bias`. This changes rounding.
/// The product with the weights is left to the back end.
std::shared_ptr<ir::Graph> fold_scales(std::shared_ptr<ir::Graph> graph);

}  // namespace canela::passes
