#pragma once

#include <cstdint>

namespace canela {

/// Where a tensor's memory is.
struct Device {
  enum class Kind : std::uint8_t { cpu, cuda };

  Kind kind = Kind::cpu;
  /// The GPU's number among those that the process sees.
  int index = 0;

  static Device cpu() { return {}; }
  static Device cuda(int index = 0) { return {Kind::cuda, index}; }
  bool operator==(const Device&) const = default;
};

/// Orders work on a GPU. The CPU ignores it.
struct Stream {
  /// A `cudaStream_t` or `CUstream`. Null is CUDA's legacy default stream.
  void* handle = nullptr;
};

}  // namespace canela
