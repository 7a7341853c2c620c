// Calls of the sequential routines, for both back ends to check against the interpreter.
#pragma once

#include <string>
#include <vector>

#include "canela/tensor.h"

namespace canela::fuzz {

struct RoutineCase {
  /// Text IR, without its first line.
  std::string text;
  std::vector<std::vector<Tensor>> calls;
  /// Absolute.
  double tolerance = 0;
};

/// Every cell and every measure, at sizes on both sides of the routines' blocks.
std::vector<RoutineCase> routine_cases();

}  // namespace canela::fuzz
