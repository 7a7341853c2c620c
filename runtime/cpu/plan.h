#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "runtime/plan.h"

namespace canela::runtime {

/// Runs the work items [begin, end). Returns 0, or one more than the position of a failure.
using NestFunction = std::int32_t (*)(void* const* buffers, const std::int64_t* parameters,
                                      std::int64_t begin, std::int64_t end, std::byte* scratch);

/// Compiled code and the arguments that it takes.
struct Launch {
  NestFunction function = nullptr;
  std::vector<std::size_t> buffers;
  ir::Shape parameters;
  std::vector<Failure> failures;
  ir::Dim items;
  /// The cost of all the items, in units of one addition on one element.
  ir::Dim work;
  /// The scratch memory that each thread needs.
  ir::Dim scratch_bytes;
  /// Set if the launch overwrites an input, and so must not fail. If a later step fails, this runs
  /// on the same arguments and puts the input back.
  NestFunction undo = nullptr;
};

/// Launches that have the same items. One thread takes each band through them all in order, with
/// the same scratch.
struct Chain {
  /// A band is so many items. The launches of the sweep run for each, and the others for one.
  ir::Dim turns = 1;
  std::size_t sweep_begin = 0;
  std::size_t sweep_end = 0;
};

struct Step {
  std::vector<Launch> launches;
  /// Unset if the launches are independent.
  std::optional<Chain> chain = {};
};

struct CpuCode {
  /// Run once, to fill constants.
  std::vector<Step> setup;
  std::vector<Step> steps;
  /// Keeps the launches' functions alive.
  std::shared_ptr<const void> owner;
};

/// Makes a plan of the code, and runs its setup.
std::unique_ptr<Plan> load(Storage storage, CpuCode code);

}  // namespace canela::runtime
