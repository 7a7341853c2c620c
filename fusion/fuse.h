#pragma once

#include <memory>

#include "fusion/grouping/policy.h"
#include "fusion/kernel/kernel.h"

namespace canela::fusion {

/// Turns a graph of primitives into as few kernels as `policy` accepts.
std::unique_ptr<KernelProgram> fuse(const ir::Graph& graph, const Policy& policy);

}  // namespace canela::fusion
