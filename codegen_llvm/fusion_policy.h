#pragma once

#include "fusion/backend.h"

namespace canela::cpu {

/// Refuses the fusions that no CPU schedule runs well.
class FusionPolicy : public fusion::Backend {
 public:
  std::optional<std::string> refusal(const fusion::KernelProgram& program,
                                     const fusion::Nest& first, const fusion::Nest& second,
                                     const fusion::Nest& merged) const override;
};

}  // namespace canela::cpu
