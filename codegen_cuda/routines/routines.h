#pragma once

#include <string>
#include <vector>

#include "codegen_cuda/kernel_ir.h"

namespace canela::cuda {

inline constexpr int kRoutineThreads = 256;

/// A kernel that calls a function of kRoutineSource.
struct RoutineStep {
  std::vector<BufferId> buffers;
  /// Its parameter list and its body.
  std::string text;
  ir::Shape parameters;
  Dim blocks;
};

/// The routine's steps, in order. Adds the temporaries that they need to the program.
std::vector<RoutineStep> steps_of(KernelProgram& program, const fusion::Routine& routine);

}  // namespace canela::cuda
