#pragma once

#include <memory>

#include "fusion/grouping/policy.h"
#include "fusion/kernel/kernel.h"

namespace canela::fusion {

/// Turns a graph of primitives into as few kernels as `backend` accepts.
std::unique_ptr<KernelProgram> fuse(const ir::Graph& graph, const Backend& backend);

}  // namespace canela::fusion
