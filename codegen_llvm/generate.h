#pragma once

#include <string>

#include "codegen_llvm/object_code.h"
#include "codegen_llvm/schedule/launches.h"
#include "runtime/code_cache.h"

namespace canela::cpu {

/// Compiles the launches, for a target that need not be this processor. Equal ones compile once,
/// different ones in parallel.
ObjectCode generate(const Launches& launches, const runtime::CodeCache& cache);

enum class Listing : std::uint8_t { llvm, assembly };
/// The code that `generate` compiles, as text.
std::string listing(const Launches& launches, Listing kind);

}  // namespace canela::cpu
