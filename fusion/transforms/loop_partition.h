#pragma once

#include <vector>

#include "fusion/kernel/kernel.h"

namespace canela::fusion {

/// Cuts loops where a concat changes operand, so that each piece needs no select and no mask.
/// Pieces of a short row become stages of one nest; others become nests of their own.
std::vector<Nest> partition_loops(KernelProgram& program, Nest nest);

}  // namespace canela::fusion
