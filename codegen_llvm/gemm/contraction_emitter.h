#pragma once

#include "codegen_llvm/emit/frame.h"
#include "codegen_llvm/gemm/contraction.h"

namespace canela::cpu {

/// Emits a contraction. The launch lacks only its function's address.
runtime::Launch emit_launch(const Site& site, const Contraction& contraction);

}  // namespace canela::cpu
