#pragma once

#include <string>
#include <vector>

#include "fusion/kernel/kernel.h"

namespace canela::cuda {

inline constexpr int kRoutineThreads = 256;

/// A kernel that calls a function of kRoutineSource.
struct RoutineStep {
  std::vector<fusion::BufferId> buffers;
  /// Its parameter list and its body.
  std::string text;
  ir::Shape parameters;
  ir::Dim blocks;
};

/// They run one after another. Adds to the program the buffers that they need.
std::vector<RoutineStep> steps_of(fusion::KernelProgram& program, const fusion::Routine& routine);

}  // namespace canela::cuda
