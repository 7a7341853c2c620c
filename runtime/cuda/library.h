// Runs contractions in cuBLASLt and cuDNN, which are opened when first needed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "canela/device.h"
#include "runtime/cuda/library_call.h"

namespace canela::cuda {

struct Libraries {
  bool has_cublaslt = false;
  bool has_cudnn = false;
};

/// Opens the libraries that are installed. They are large, so ask only for a contraction.
Libraries available_libraries();

/// "cuBLASLt" or "cuDNN".
std::string_view library_name(const LibraryCall& call);

/// A workspace must start at a multiple of this many bytes.
inline constexpr std::size_t kWorkspaceAlignment = 256;

/// A call at one set of sizes, with its algorithm chosen.
class BoundCall {
 public:
  virtual ~BoundCall() = default;

  virtual std::size_t workspace_bytes() const = 0;
  /// `buffers` holds the address of each of the plan's buffers, and the device's context must be
  /// current. Several threads may call this at once, and the stream may be capturing.
  virtual void enqueue(std::span<const std::uintptr_t> buffers, std::uintptr_t workspace,
                       Stream stream) const = 0;
};

/// Null if the library is missing or declines. The device's context must be current. `aligned`
/// promises that every buffer will start at a multiple of `kVectorBytes`.
std::unique_ptr<BoundCall> bind(const LibraryCall& call, const ir::Bindings& sizes, int device,
                                bool aligned);

}  // namespace canela::cuda
