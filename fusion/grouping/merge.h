#pragma once

#include <string>
#include <variant>

#include "fusion/grouping/policy.h"
#include "fusion/kernel/integer_sets.h"
#include "fusion/kernel/kernel.h"

namespace canela::fusion {

/// Two addresses in one array, over the indices of each nest. Indices that step through it alike
/// are taken to correspond.
struct Anchor {
  Dim in_group;
  Dim in_member;
};

struct Refusal {
  std::string reason;
};

/// Adds `member`, a nest of one stage and one store, to `group`.
std::variant<Nest, Refusal> merge(KernelProgram& program, IntegerSets& sets, const Policy& policy,
                                  Nest group, Nest member, Anchor anchor);

}  // namespace canela::fusion
