#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "canela/device.h"
#include "canela/tensor.h"

namespace canela::runtime {

/// "cpu" or "cuda:0".
CANELA_API std::string name_of(Device device);

/// The memory and streams of one device. Each lives until the process ends.
class DeviceRuntime {
 public:
  /// Uninitialized memory, never null. Its last owner may drop it at any time, on any thread.
  virtual std::shared_ptr<void> allocate(std::size_t bytes, Stream stream) = 0;
  /// As `allocate`, for memory that is dropped before the call that was given `stream` returns.
  virtual std::shared_ptr<void> borrow(std::size_t bytes, Stream stream) = 0;

  /// Copies within the device.
  virtual void copy(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  /// These copy from and to the host, and are complete on return.
  virtual void upload(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void download(void* to, const void* from, std::size_t bytes, Stream stream) = 0;

  virtual void order_after(Stream waiting, Stream other) = 0;
  virtual void synchronize(Stream stream) = 0;

 protected:
  ~DeviceRuntime() = default;
};

/// Throws if there is no such device.
DeviceRuntime& runtime_of(Device device);

/// Uploads a tensor for work on `stream`. Unlike `Tensor::to`, it does not wait for a tiny one.
CANELA_API Tensor send(const Tensor& tensor, int gpu, Stream stream);

[[noreturn]] void fail_without_cuda();

}  // namespace canela::runtime
