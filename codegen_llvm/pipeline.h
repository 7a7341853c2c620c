#pragma once

#include <memory>

#include "codegen_llvm/choices.h"
#include "codegen_llvm/kernel_ir.h"

namespace canela::cpu {

/// Turns primitives into kernels that are ready for `schedule_launches`. Unless `updates_in_place`,
/// no kernel overwrites an input.
std::unique_ptr<KernelProgram> make_kernels(const ir::Graph& primitives, const Target& target,
                                            const Choices& choices, bool updates_in_place);

}  // namespace canela::cpu
