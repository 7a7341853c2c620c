// How deep the rest of a network is, which tells how much it magnifies a rounding error.
#pragma once

#include <vector>

#include "codegen_llvm/kernel_ir.h"

namespace canela::cpu {

/// Counts the convolutions and pools wider than one pixel on the way from a value to the results.
/// Where the way forks it takes the mean, so a shortcut halves the depth of what it passes by.
class RemainingDepth {
 public:
  explicit RemainingDepth(const KernelProgram& program);

  /// The greatest remaining depth among the values that the nest stores.
  double after(const Nest& nest) const;

 private:
  struct Mean {
    double total = 0;
    int count = 0;

    double value() const { return count == 0 ? 0 : total / count; }
  };

  const KernelProgram& program_;
  std::vector<Mean> by_value_;
};

}  // namespace canela::cpu
