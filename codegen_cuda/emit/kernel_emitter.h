#pragma once

#include <string>

#include "codegen_cuda/schedule/schedule.h"
#include "runtime/cuda/code.h"

namespace canela::cuda {

/// A kernel that has no name yet.
struct Function {
  /// The parameter list and the body.
  std::string text;
  KernelCall call;
  Conditions conditions;
  bool needs_alignment;
};

/// `launch` lists the buffers. Unless `is_wide`, indices have 32 bits.
Function emit_function(const KernelProgram& program, const Launch& launch, const Schedule& schedule,
                       bool is_wide);

}  // namespace canela::cuda
