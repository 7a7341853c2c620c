// Each of these emits the function of a launch, and gives the launch without its address.
#pragma once

#include "codegen_llvm/emit/frame.h"
#include "codegen_llvm/gemm/gemm.h"
#include "codegen_llvm/gemm/winograd.h"

namespace canela::cpu {

runtime::Launch emit_launch(const Site& site, const Gemm& contraction);
runtime::Launch emit_launch(const Site& site, const Winograd& winograd);

}  // namespace canela::cpu
