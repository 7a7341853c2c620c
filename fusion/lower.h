#pragma once

#include <vector>

#include "fusion/backend.h"
#include "fusion/integer_sets.h"
#include "fusion/kernel.h"

namespace canela::fusion {

/// The nest of one stage that fills one buffer, before any grouping. Or else a routine.
struct Producer {
  Nest nest;
  std::vector<ir::Origin> origins;
  std::optional<Routine> routine = {};

  const Stage& stage() const { return nest.stages.front(); }
  const Store& store() const { return stage().stores.front(); }
  BufferId buffer() const { return routine ? routine->buffers.back() : store().buffer; }
  bool contracts() const { return !routine && store().contracts; }
  std::vector<BufferId> reads() const;
};

/// Gives the program its buffers, and returns what fills them, producers before consumers.
std::vector<Producer> lower(KernelProgram& program, IntegerSets& sets, Recomputation costs);

}  // namespace canela::fusion
