// For the Python extension, which shares GPU memory with libraries on other streams. Exported, but
// not installed and not stable.
#pragma once

#include <memory>
#include <optional>

#include "canela/device.h"
#include "canela/export.h"

namespace canela::runtime {

/// A point that a GPU passes when the work enqueued before it is done.
class Fence {
 public:
  virtual ~Fence() = default;

  virtual bool is_passed() const = 0;
  virtual void wait() const = 0;
  /// Makes later work on `stream` wait. The host does not.
  virtual void hold_back(Stream stream) const = 0;
};

/// With no stream, it follows all of that GPU's streams.
CANELA_API std::unique_ptr<Fence> fence_after(int gpu, std::optional<Stream> stream);

}  // namespace canela::runtime
