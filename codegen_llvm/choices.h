#pragma once

#include <functional>

#include "codegen_llvm/schedule/candidates.h"
#include "codegen_llvm/target/target.h"
#include "fusion/transforms/chain.h"

namespace canela::cpu {

/// Overrules the cost models, as tuning or a test does. No choice may change more than speed and
/// rounding.
struct Choices {
  /// Picks each nest's schedule, such as one of the scheduler's candidates.
  std::function<Schedule(Scheduler&, const fusion::Nest&)> schedule = nullptr;
  /// If set, all the kernels that may form a chain do, with the bands that this returns.
  std::function<fusion::BandShape(const fusion::Chain&)> band = nullptr;
  /// A part of a concat is stored in place if it lies in runs of so many elements. Shorter runs
  /// would share their cache lines with other parts.
  double shortest_placed_run = static_cast<double>(elements_in_line(f32));
  /// Attention takes so many keys at a time.
  std::int64_t keys_in_block = 128;
};

}  // namespace canela::cpu
