#pragma once

#include <memory>
#include <span>
#include <string>
#include <unordered_map>

#include "ir/shapes/dim.h"

struct isl_ctx;

namespace canela::fusion {

/// Answers questions about all the iterations of a loop nest: by the cheap prover if that can,
/// else by isl. False means "not proved". For one thread.
class IntegerSets {
 public:
  /// Whether `dim >= 0` wherever every one of `given` is.
  bool nonnegative(const ir::Dim& dim, std::span<const ir::Dim> given = {});
  bool within(const ir::Dim& dim, const ir::Dim& extent, std::span<const ir::Dim> given = {}) {
    return nonnegative(dim, given) && nonnegative(extent - 1 - dim, given);
  }

 private:
  bool is_empty(const std::string& set);

  std::shared_ptr<isl_ctx> context_;
  std::unordered_map<std::string, bool> answers_;
};

}  // namespace canela::fusion
