#pragma once

#include <variant>
#include <vector>

#include "codegen_llvm/gemm/winograd.h"

namespace canela::cpu {

/// A program with a schedule for every nest. It refers to the program.
struct Launches {
  using Launch = std::variant<Schedule, Contraction, Winograd>;
  struct Step {
    std::vector<Launch> launches;
    std::size_t kernel;
    const fusion::Routine* routine = nullptr;
    fusion::Bands bands = {};
  };

  const fusion::KernelProgram& program;
  Target target;
  std::vector<Step> setup = {};
  std::vector<Step> steps = {};
};

/// Adds to the program the buffers and the setup that the schedules need.
Launches schedule_launches(fusion::KernelProgram& program, const Target& target);

}  // namespace canela::cpu
