#pragma once

#include <vector>

#include "fusion/backend.h"
#include "fusion/integer_sets.h"
#include "fusion/kernel.h"

namespace canela::fusion {

/// The nest of one stage that fills one buffer, before any grouping.
struct Producer {
  Nest nest;
  std::vector<ir::Origin> origins;

  const Stage& stage() const { return nest.stages.front(); }
  const Store& store() const { return stage().stores.front(); }
};

/// Gives the program its buffers, and returns what fills them, producers before consumers.
std::vector<Producer> lower(KernelProgram& program, IntegerSets& sets, Recomputation costs);

}  // namespace canela::fusion
