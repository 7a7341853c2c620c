// How well the schedules that were chosen for the likely sizes serve other sizes.
#pragma once

#include <span>

#include "codegen_llvm/kernel_ir.h"
#include "codegen_llvm/schedule/schedule.h"
#include "codegen_llvm/target/target.h"

namespace canela::cpu {

/// The estimated time of the program at `sizes`, over that of a compilation for them. It is 1 where
/// too little time is at stake to repay one. `schedules` is `Launches::schedules`.
///
/// This changes nothing in the program, and does not depend on the number of threads.
double regret_at(const KernelProgram& program, const Target& target,
                 std::span<const Schedule> schedules, const ir::Bindings& sizes);

}  // namespace canela::cpu
