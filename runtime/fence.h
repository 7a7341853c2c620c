// For the Python extension, which shares GPU memory with libraries on other streams. Exported, but
// not installed and not stable.
#pragma once

#include <memory>

#include "canela/device.h"
#include "canela/export.h"
#include "canela/tensor.h"

namespace canela::runtime {

/// A point that a GPU passes when the work enqueued before it is done.
class Fence {
 public:
  virtual ~Fence() = default;

  virtual bool is_passed() const = 0;
  virtual void wait() const = 0;
};

CANELA_API std::unique_ptr<Fence> fence_after(int gpu, Stream stream);

/// Says that streams other than its own may use a result. Once it is dropped, its memory is reused
/// only after the work of all the GPU's streams.
CANELA_API void mark_shared(const Tensor& result);

}  // namespace canela::runtime
