#pragma once

#include <memory>

#include "ir/graph.h"

namespace canela::passes {

/// Unifies equal symbols, removes dead and repeated nodes, folds constants, and applies algebra
/// that keeps every result's bits. The one exception is a reduction of a reduction, which becomes
/// one and so rounds once.
///
/// The Signature is kept whole, so the shapes of a removed op are still checked.
std::shared_ptr<ir::Graph> simplify(const ir::Graph& primitives);

}  // namespace canela::passes
