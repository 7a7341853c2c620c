#pragma once

#include <optional>
#include <string>

#include "fusion/kernel.h"

namespace canela::fusion {

/// What grouping asks of a back end.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Why `merged`, which is legal, would run worse than `first` followed by `second`. All three
  /// have the same tile; in `first` and `second`, other indices have become loops.
  virtual std::optional<std::string> refusal(const KernelProgram& program, const Nest& first,
                                             const Nest& second, const Nest& merged) const = 0;
};

}  // namespace canela::fusion
