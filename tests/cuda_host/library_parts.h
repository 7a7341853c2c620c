// What the stand-ins of cuBLASLt and cuDNN share.
#pragma once

#include <cuda.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "tests/cuda_host/stand_in.h"

namespace cuda_host {

enum class Format : std::uint8_t { f16, bf16, f32, f64 };

inline std::size_t bytes_of(Format format) {
  if (format == Format::f64) return 8;
  return format == Format::f32 ? 4 : 2;
}

/// Elements of device memory. For enqueued work alone.
class Elements {
 public:
  Elements(const void* address, Format format, std::size_t count)
      : data_(memory_at(address, count * bytes_of(format))), format_(format), count_(count) {}

  double get(std::size_t i) const {
    if (format_ == Format::f16) return static_cast<float>(static_cast<_Float16*>(data_)[i]);
    if (format_ == Format::f32) return static_cast<float*>(data_)[i];
    if (format_ == Format::f64) return static_cast<double*>(data_)[i];
    return std::bit_cast<float>(std::uint32_t{static_cast<std::uint16_t*>(data_)[i]} << 16);
  }

  void set(std::size_t i, double value) const {
    const auto single = static_cast<float>(value);
    if (format_ == Format::f16) static_cast<_Float16*>(data_)[i] = static_cast<_Float16>(single);
    if (format_ == Format::f32) static_cast<float*>(data_)[i] = single;
    if (format_ == Format::f64) static_cast<double*>(data_)[i] = value;
    if (format_ != Format::bf16) return;
    const auto bits = std::bit_cast<std::uint32_t>(single);
    static_cast<std::uint16_t*>(data_)[i] =
        std::isnan(single) ? 0x7fff : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  }

  /// As a multiplier takes them. Where TF32 is permitted it is always used, so that tests see it.
  std::vector<double> factors(bool permits_tf32) const {
    std::vector<double> values(count_);
    for (std::size_t i = 0; i < count_; ++i) {
      values[i] = get(i);
      if (!permits_tf32 || format_ != Format::f32) continue;
      const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(values[i]));
      values[i] = std::bit_cast<float>(bits & ~0x1fffU);
    }
    return values;
  }

 private:
  void* data_;
  Format format_;
  std::size_t count_;
};

/// Reads alpha or beta on the host.
inline double scale_at(const void* address, bool is_double) {
  return is_double ? *static_cast<const double*>(address) : *static_cast<const float*>(address);
}

inline bool is_aligned(const void* address, std::size_t bytes) {
  return reinterpret_cast<std::uintptr_t>(address) % bytes == 0;
}

/// Overwrites a workspace, which shows if anything else lives there.
inline void use_workspace(void* address, std::size_t bytes) {
  if (bytes > 0) std::memset(memory_at(address, bytes), 0xff, bytes);
}

/// While this variable is set, neither library has an algorithm for anything.
inline bool declines_all() { return std::getenv("CUDA_HOST_LIBRARIES_DECLINE") != nullptr; }

/// A handle belongs to the context that was current as it was made.
inline CUcontext current_context() {
  CUcontext context = nullptr;
  if (cuCtxGetCurrent(&context) != CUDA_SUCCESS || context == nullptr) {
    fault("a library was called with no current context");
  }
  return context;
}

template <class Descriptor>
Descriptor* new_descriptor(const Descriptor& descriptor = {}) {
  count("live handles");
  return new Descriptor(descriptor);
}

template <class Descriptor>
void delete_descriptor(Descriptor* descriptor) {
  count("live handles", -1);
  delete descriptor;
}

}  // namespace cuda_host
