#pragma once

#include <limits>

#include "codegen_llvm/kernel_ir.h"
#include "fusion/grouping/policy.h"

namespace canela::cpu {

/// Refuses the fusions that no CPU schedule runs well.
class FusionPolicy : public fusion::Policy {
 public:
  fusion::Recomputation recomputation() const override {
    return {.free_work = 0.25,
            .longest_reuse = std::numeric_limits<double>::infinity(),
            .places_parts = true};
  }
  std::optional<std::string> refusal(const KernelProgram& program, const Nest& first,
                                     const Nest& second, const Nest& merged) const override;
};

}  // namespace canela::cpu
