#pragma once

#include "codegen_llvm/contraction.h"
#include "codegen_llvm/frame.h"

namespace canela::cpu {

/// Emits a contraction. The launch lacks only its function's address.
runtime::Launch emit_launch(const Site& site, const Contraction& contraction);

}  // namespace canela::cpu
