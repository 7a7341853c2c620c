#pragma once

#include "codegen_llvm/emit/frame.h"
#include "codegen_llvm/gemm/winograd.h"

namespace canela::cpu {

/// Emits the launch's function, which calls the transforms and a microkernel.
runtime::Launch emit_launch(const Site& site, const Winograd& winograd);

}  // namespace canela::cpu
