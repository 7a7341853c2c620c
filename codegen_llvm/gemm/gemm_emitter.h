#pragma once

#include "codegen_llvm/emit/frame.h"
#include "codegen_llvm/gemm/gemm.h"

namespace canela::cpu {

/// The launch lacks only its function's address.
runtime::Launch emit_launch(const Site& site, const Gemm& contraction);

}  // namespace canela::cpu
