#pragma once

#include <vector>

#include "fusion/grouping/policy.h"
#include "fusion/lowering/lower.h"

namespace canela::fusion {

/// Gathers producers into kernels of one nest each, in an order that they can run in.
std::vector<Kernel> group(KernelProgram& program, IntegerSets& sets, const Policy& policy,
                          const std::vector<Producer>& producers);

}  // namespace canela::fusion
