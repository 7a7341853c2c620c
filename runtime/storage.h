#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "canela/tensor.h"
#include "ir/type.h"

namespace canela::runtime {

/// For each step, the buffers that it touches.
using StepBuffers = std::vector<std::vector<std::size_t>>;

template <class Step>
StepBuffers buffers_of(const std::vector<Step>& steps) {
  StepBuffers buffers;
  for (const Step& step : steps) {
    auto& touched = buffers.emplace_back();
    for (const auto& launch : step.launches) {
      touched.insert(touched.end(), launch.buffers.begin(), launch.buffers.end());
    }
  }
  return buffers;
}

/// Where a program's buffers live, on any device.
struct Storage {
  struct Buffer {
    enum class Place : std::uint8_t { input, result, constant, arena };
    Place place;
    /// The buffer's position among the inputs, results or constants, as `place` says.
    std::size_t position;
    ir::Dim bytes;
  };

  /// The outputs, then the values that are written back.
  std::vector<ir::Type> results = {};
  /// The input that each written value goes to.
  std::vector<std::size_t> written_inputs = {};
  /// The inputs that the last step stores into directly, with no copy back.
  std::vector<std::size_t> updated_in_place = {};
  /// A constant with no data is filled by the setup.
  std::vector<Tensor> constants = {};
  std::vector<Buffer> buffers = {};

  std::size_t output_count() const { return results.size() - written_inputs.size(); }
  bool is_written_back(const Buffer& buffer) const {
    return buffer.place == Buffer::Place::result && buffer.position >= output_count();
  }

  /// The storage for running the setup, which has no inputs and no results.
  Storage for_setup() const;
  /// Lets go of the constants that none of these steps touches.
  void keep_constants_of(const StepBuffers& steps);
};

}  // namespace canela::runtime
