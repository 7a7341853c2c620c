#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "canela/tensor.h"
#include "ir/signature.h"

namespace canela::runtime {

/// Runs the work items [begin, end). Returns 0, or one more than the position of a failure.
using NestFunction = std::int32_t (*)(void* const* buffers, const std::int64_t* parameters,
                                      std::int64_t begin, std::int64_t end, std::byte* scratch);

/// Compiled code and the arguments that it takes.
struct Launch {
  /// `{}` in the message stands for `limit`.
  struct Failure {
    std::string message;
    ir::Dim limit;
  };

  NestFunction function = nullptr;
  std::vector<std::size_t> buffers;
  ir::Shape parameters;
  std::vector<Failure> failures;
  ir::Dim items;
  /// For all items, in the time that one addition takes on one element.
  ir::Dim work;
  /// For each thread.
  ir::Dim scratch_bytes;
};

/// Launches that are independent of each other.
struct Step {
  std::vector<Launch> launches;
  /// The kernel that it belongs to.
  std::size_t kernel;
};

/// Everything that a call does, for all the sizes that the signature admits.
struct Plan {
  struct Buffer {
    enum class Place : std::uint8_t { input, result, constant, arena };
    Place place;
    /// Among the inputs, results or constants.
    std::size_t position;
    ir::Dim bytes;
  };

  ir::Signature signature;
  /// The outputs, then the values that are written back.
  std::vector<ir::Type> results;
  /// The input that each written value goes to.
  std::vector<std::size_t> written_inputs;
  std::vector<Tensor> constants;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// Keeps the launches' functions alive.
  std::shared_ptr<const void> code;

  std::size_t output_count() const { return results.size() - written_inputs.size(); }
};

}  // namespace canela::runtime
