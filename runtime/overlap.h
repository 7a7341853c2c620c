#pragma once

#include <cstddef>
#include <span>

#include "canela/tensor.h"

namespace canela::runtime {

using Memory = std::span<const std::byte>;

inline Memory memory_of(const Tensor& tensor) {
  return {tensor.data<std::byte>(), tensor.nbytes()};
}

/// No address is both a GPU's and the host's, so the devices need no comparing.
inline bool overlap(Memory a, Memory b) {
  return !a.empty() && !b.empty() && a.data() < b.data() + b.size() &&
         b.data() < a.data() + a.size();
}

inline bool overlap(const Tensor& a, const Tensor& b) {
  return overlap(memory_of(a), memory_of(b));
}

}  // namespace canela::runtime
