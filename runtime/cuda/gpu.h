#pragma once

#include <array>
#include <cstdint>
#include <mutex>
#include <vector>

#include "runtime/cuda/memory_pool.h"
#include "runtime/device.h"

namespace canela::cuda {

/// The status words of one call.
using Status = std::array<std::int32_t, 64>;

/// One GPU, in its primary context, which the CUDA runtime and so Paddle use too.
class Gpu final : public runtime::DeviceRuntime {
 public:
  /// Pinned memory that a status is copied to, and the event that follows the copy.
  struct Mailbox {
    Status* status;
    CUevent filled;
    bool is_awaited = false;
  };

  /// Opens the GPU at first use. Throws if there is no driver, or no such GPU.
  static Gpu& at(int index);

  int index() const { return index_; }
  int architecture() const { return architecture_; }
  CUcontext context() const { return context_; }
  MemoryPool& memory() { return memory_; }

  std::shared_ptr<void> allocate(std::size_t bytes, Stream stream) override;
  std::shared_ptr<void> borrow(std::size_t bytes, Stream stream) override;
  void copy(void* to, const void* from, std::size_t bytes, Stream stream) override;
  void upload(void* to, const void* from, std::size_t bytes, Stream stream) override;
  void download(void* to, const void* from, std::size_t bytes, Stream stream) override;
  void order_after(Stream waiting, Stream other) override;
  void synchronize(Stream stream) override;

  // These need the context to be current.

  /// Starts to copy a status to the host.
  std::shared_ptr<Mailbox> send(CUdeviceptr status, Stream stream);
  /// Waits for that copy, but not for what was enqueued after it.
  Status receive(const std::shared_ptr<Mailbox>& mailbox);

 private:
  Gpu(int index, CUdevice device);
  Mailbox idle_mailbox();

  int index_;
  int architecture_;
  CUcontext context_;
  MemoryPool memory_;

  std::mutex mutex_;
  std::vector<Mailbox> mailboxes_;
};

}  // namespace canela::cuda
