// Makes `if` and `while` ops of blocks that may overwrite the variables around them. Each such
// variable becomes one more result, and in a loop one more carried value.
#pragma once

#include <functional>
#include <vector>

#include "frontend/variables.h"

namespace canela::frontend {

using Ids = std::vector<Variables::Id>;

/// Reads a block into the graph's open region, given its arguments, and returns its yields. It may
/// be called more than once.
using BlockReader = std::function<Ids(const Ids& arguments)>;

/// Adds an `if`, and returns its results.
Ids add_branch(ir::Graph& graph, Variables& variables, const ir::Origin& origin,
               Variables::Id condition, const BlockReader& on_true, const BlockReader& on_false);
/// Adds a `while`, and returns its results. The body yields the next condition, then the values.
Ids add_loop(ir::Graph& graph, Variables& variables, const ir::Origin& origin,
             Variables::Id condition, const Ids& initial, const BlockReader& body);

}  // namespace canela::frontend
