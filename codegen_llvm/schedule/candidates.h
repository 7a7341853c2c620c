// Scheduling in two halves: list the schedules that are legal for a nest, and apply one of them.
#pragma once

#include <string>
#include <unordered_set>
#include <variant>
#include <vector>

#include "codegen_llvm/gemm/remaining_depth.h"
#include "codegen_llvm/gemm/winograd.h"

namespace canela::cpu {

/// A nest in the form that an emitter takes.
using ScheduledNest = std::variant<VectorNest, Gemm, Winograd>;

class Scheduler {
 public:
  Scheduler(KernelProgram& program, const Target& target);

  /// The cheapest of the schedules that are made for this kind of nest, or else of the general
  /// ones. The two are not compared, because a general schedule's cost leaves out the cache.
  Schedule preferred(const Nest& nest);
  /// Every legal schedule for the nest, with the preferred one first.
  std::vector<Candidate> candidates(const Nest& nest);
  /// The schedules that are worth timing: the preferred one, the candidates that cost little more,
  /// and the preferred one with other blocks or another register tile.
  std::vector<Schedule> alternatives(const Nest& nest);
  /// Adds to the program the buffers and the setup that the schedule needs.
  ScheduledNest apply(const Nest& nest, const Schedule& schedule);

 private:
  std::vector<Candidate> specialized(const Nest& nest) const;

  KernelProgram& program_;
  const Target& target_;
  RemainingDepth depth_;
  std::unordered_set<const Nest*> chained_;
};

/// Such as "gemm, vectors along i1, register tile 6x16, blocks 96x64x384".
std::string to_text(const Schedule& schedule, const Nest& nest);

}  // namespace canela::cpu
