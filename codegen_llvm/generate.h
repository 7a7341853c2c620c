#pragma once

#include <string>

#include "codegen_llvm/launches.h"
#include "runtime/plan.h"

namespace canela::cpu {

/// Compiles the launches, and runs those of the setup. Equal ones compile once, different ones in
/// parallel.
runtime::Plan generate(const Launches& launches);

enum class Listing : std::uint8_t { llvm, assembly };
/// The code that `generate` compiles, as text.
std::string listing(const Launches& launches, Listing kind);

}  // namespace canela::cpu
