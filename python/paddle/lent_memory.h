// The memory that Paddle holds of Canela's, for `canela._paddle.reimport`.
#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <span>

#include "canela/tensor.h"

namespace canela::python {

/// Lists a tensor's memory as lent to Paddle while it lives, if that is on the CPU. Needs no GIL.
class LentMemory {
 public:
  explicit LentMemory(const Tensor& tensor);
  LentMemory(const LentMemory&) = delete;
  LentMemory& operator=(const LentMemory&) = delete;
  ~LentMemory();

  /// The lent memory that contains this address. Empty if there is none.
  static std::span<std::byte> around(const std::byte* address);

 private:
  std::span<std::byte> bytes_;
  // The list is intrusive, which spares each result a trip to the heap.
  LentMemory* older_ = nullptr;
  LentMemory* newer_ = nullptr;
};

/// For a DLPack capsule that may hold lent memory, gives a flat NumPy array of all that memory,
/// which takes the capsule over, and the capsule's shape, strides and byte offset within that
/// array. Gives None for anything else.
nanobind::object open_capsule_of_result(nanobind::handle capsule);

}  // namespace canela::python
