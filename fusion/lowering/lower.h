#pragma once

#include <vector>

#include "fusion/grouping/policy.h"
#include "fusion/kernel/integer_sets.h"
#include "fusion/kernel/kernel.h"

namespace canela::fusion {

/// The nest of one stage that fills one buffer, before any grouping. Or else a routine.
struct Producer {
  Nest nest;
  std::vector<ir::Origin> origins;
  std::optional<Routine> routine = {};
  /// If `nest` fills only the first part of the buffer, the nests for the others.
  std::vector<Nest> other_parts = {};

  const Stage& stage() const { return nest.stages.front(); }
  const Store& store() const { return stage().stores.front(); }
  BufferId buffer() const { return routine ? routine->buffers.back() : store().buffer; }
  /// Whether it may share a kernel with others.
  bool is_one_nest() const { return !routine && other_parts.empty(); }
  bool contracts() const { return !routine && store().contracts; }
  std::vector<BufferId> reads() const;
};

/// Gives the program its buffers, and returns what fills them, producers before consumers.
std::vector<Producer> lower(KernelProgram& program, IntegerSets& sets, Recomputation costs);

}  // namespace canela::fusion
