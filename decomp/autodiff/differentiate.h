// Reverse-mode differentiation of a graph as `decompose` leaves it.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace canela::decomp {

/// Appends ops that compute the gradient of each of `targets`, given a cotangent for each of
/// `outputs`. A target that no output depends on gets zeros. No gradient flows past `stops`. Throws
/// Unsupported for an op with no gradient.
ir::Values gradients(const ir::Values& outputs, const ir::Values& cotangents,
                     const ir::Values& targets, const ir::Values& stops = {});

/// For each output, and each variable, whether a gradient flows between them.
using Reach = std::vector<std::vector<bool>>;

/// Turns `primitives` into the joint forward and backward graph. Its inputs gain a cotangent for
/// each output, and its outputs a gradient for each of `Graph::variables`.
Reach add_backward(ir::Graph& primitives);

}  // namespace canela::decomp
