#pragma once

#include <string>

#include "codegen_llvm/schedule/launches.h"
#include "runtime/code_cache.h"
#include "runtime/cpu/plan.h"

namespace canela::cpu {

/// Equal launches compile once, different ones in parallel.
runtime::CpuCode generate(const Launches& launches, const runtime::CodeCache& cache);
/// Compiles as `generate` does, for a processor that may be another.
void assemble(const Launches& launches, const runtime::CodeCache& cache);

enum class Listing : std::uint8_t { llvm, assembly };
/// The code that `generate` compiles, as text.
std::string listing(const Launches& launches, Listing kind);

}  // namespace canela::cpu
