#pragma once

#include "codegen_llvm/frame.h"
#include "codegen_llvm/winograd.h"

namespace canela::cpu {

/// Emits the launch's function into an empty module. It calls the transforms and a panel kernel.
runtime::Launch emit_launch(const fusion::KernelProgram& program, const Target& target,
                            const Winograd& winograd, Module& module);

}  // namespace canela::cpu
