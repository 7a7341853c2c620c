#pragma once

#include "codegen_llvm/frame.h"
#include "codegen_llvm/winograd.h"

namespace canela::cpu {

/// Emits the launch's function. It calls the transforms and a panel kernel.
runtime::Launch emit_launch(const Site& site, const Winograd& winograd);

}  // namespace canela::cpu
