#pragma once

#include <string>

#include "codegen_llvm/launches.h"
#include "runtime/cpu_plan.h"

namespace canela::cpu {

/// Equal launches compile once, different ones in parallel.
runtime::CpuCode generate(const Launches& launches);

enum class Listing : std::uint8_t { llvm, assembly };
/// The code that `generate` compiles, as text.
std::string listing(const Launches& launches, Listing kind);

}  // namespace canela::cpu
