#pragma once

#include <string>

#include "codegen_llvm/target.h"
#include "fusion/kernel.h"
#include "runtime/plan.h"

namespace canela::cpu {

/// Schedules and compiles the kernels. Equal nests compile once, different ones in parallel.
runtime::Plan generate(const fusion::KernelProgram& program, const Target& target);

enum class Listing : std::uint8_t { llvm, assembly };
/// The code that `generate` compiles, as text.
std::string listing(const fusion::KernelProgram& program, const Target& target, Listing kind);

}  // namespace canela::cpu
