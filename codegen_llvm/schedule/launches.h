#pragma once

#include <string>
#include <vector>

#include "codegen_llvm/choices.h"
#include "codegen_llvm/schedule/candidates.h"

namespace canela::cpu {

/// A schedule for every nest of a program, which must outlive this.
struct Launches {
  struct Step {
    std::vector<ScheduledNest> launches;
    std::size_t kernel;
    const fusion::Routine* routine = nullptr;
    fusion::Bands bands = {};
  };

  KernelProgram& program;
  Target target;
  std::vector<Step> setup = {};
  std::vector<Step> steps = {};
  /// The schedule of each nest of the steps, in order.
  std::vector<Schedule> schedules = {};
};

/// Adds to the program the buffers and the setup that the schedules need.
Launches schedule_launches(KernelProgram& program, const Target& target, const Choices& choices);

/// Each nest's candidates and their costs, after the chosen schedule if that is not the first.
std::string schedules_as_text(const Launches& launches);

}  // namespace canela::cpu
