#pragma once

#include "codegen_llvm/emit/frame.h"
#include "codegen_llvm/schedule/vectorize.h"

namespace canela::cpu {

/// Emits a scheduled nest. The launch lacks only its function's address.
runtime::Launch emit_launch(const Site& site, const VectorNest& vectorized);

}  // namespace canela::cpu
