#pragma once

#include <string>

#include "codegen_llvm/schedule/launches.h"
#include "runtime/code_cache.h"
#include "runtime/cpu/plan.h"

namespace canela::cpu {

/// Compiles and loads the launches. Equal ones compile once, different ones in parallel.
runtime::CpuCode generate(const Launches& launches, const runtime::CodeCache& cache);
/// Compiles into the cache and loads nothing, so the target need not be this processor.
void assemble(const Launches& launches, const runtime::CodeCache& cache);

enum class Listing : std::uint8_t { llvm, assembly };
/// The code that `generate` compiles, as text.
std::string listing(const Launches& launches, Listing kind);

}  // namespace canela::cpu
