#pragma once

#include <memory>

#include "ir/graph.h"

namespace canela::passes {

/// The primitives between `inputs` and `outputs` as a program of their own, with every size made
/// constant. `inputs` must include each input of `graph` that is reached.
std::shared_ptr<ir::Graph> extract(const ir::Graph& graph, const ir::Values& inputs,
                                   const ir::Values& outputs, const ir::Bindings& bindings);

}  // namespace canela::passes
