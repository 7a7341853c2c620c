#pragma once

#include "codegen_llvm/emit/frame.h"
#include "codegen_llvm/gemm/winograd.h"

namespace canela::cpu {

/// Emits the launch's function. It calls the transforms and a panel kernel.
runtime::Launch emit_launch(const Site& site, const Winograd& winograd);

}  // namespace canela::cpu
