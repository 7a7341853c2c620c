// Reverse-mode differentiation of a graph as `decompose` leaves it.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ir/graph.h"

namespace canela::decomp {

/// Appends what computes the gradient of each of `targets`, given a cotangent for each of
/// `outputs`. One that nothing reaches is zeros, and none passes on from `stops`. Throws
/// Unsupported for an op with no gradient.
ir::Values gradients(const ir::Values& outputs, const ir::Values& cotangents,
                     const ir::Values& targets, const ir::Values& stops = {});

/// For each output, and each variable, whether a gradient flows between them.
using Reach = std::vector<std::vector<bool>>;

/// Makes it a joint graph. That also takes a cotangent for each output, after its inputs, and gives
/// a gradient for each variable, after its outputs. The variables are the `differentiated` inputs,
/// and then those that the graph has marked.
Reach add_backward(ir::Graph& primitives, std::span<const std::size_t> differentiated);

}  // namespace canela::decomp
