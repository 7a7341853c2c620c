#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "canela/device.h"
#include "canela/dtype.h"
#include "canela/export.h"

namespace canela {

/// A handle to a dense, row-major array. Copies share the memory.
class CANELA_API Tensor {
 public:
  /// Wraps the caller's memory, which must stay valid while the tensor is used. `owner`, if
  /// given, is held until the last copy goes. Throws on a negative or overflowing size.
  Tensor(void* data, DType dtype, std::vector<std::int64_t> shape,
         std::shared_ptr<void> owner = nullptr, Device device = {});

  /// Allocates uninitialized memory from Canela's pool. On a GPU it is ready for work on `stream`.
  static Tensor empty(DType dtype, std::vector<std::int64_t> shape, Device device = {},
                      Stream stream = {});

  /// A copy on `device`, made in order on `stream`. A copy to or from the CPU is complete on
  /// return.
  Tensor to(Device device, Stream stream = {}) const;

  Device device() const { return device_; }
  DType dtype() const { return dtype_; }
  const std::vector<std::int64_t>& shape() const { return shape_; }
  std::int64_t numel() const { return numel_; }
  std::size_t nbytes() const { return static_cast<std::size_t>(numel_) * size_of(dtype_); }

  template <class T = void>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_;
  Device device_;
  DType dtype_;
  std::vector<std::int64_t> shape_;
  std::int64_t numel_;
  std::shared_ptr<void> owner_;
};

}  // namespace canela
