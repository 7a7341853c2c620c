#pragma once

#include <memory>

#include "codegen_cuda/kernel_ir.h"
#include "codegen_cuda/target.h"
#include "runtime/cuda/code.h"

namespace canela::cuda {

/// Fuses a graph of primitives into the kernels that suit a GPU.
std::unique_ptr<KernelProgram> make_kernels(const ir::Graph& primitives, const Target& target);

/// One step for each of every kernel's `steps()`. Buffers keep their positions in the program, and
/// no launch names a private one.
Code generate(KernelProgram& program, const Target& target);

/// The ways to run each nest. A call takes the first whose conditions hold.
std::string schedules_as_text(KernelProgram& program, const Target& target);

}  // namespace canela::cuda
