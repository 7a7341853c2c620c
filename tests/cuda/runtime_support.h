#pragma once

#include <memory>

#include "runtime/cuda/gpu.h"
#include "tests/cuda/support.h"
#include "tests/ir/support.h"

namespace canela::test {

/// Adds its row's sum and its column's sum to each element, which takes several kernels and an
/// arena.
inline constexpr const char* kTwoPasses = R"(input %x: int32[n, m]
    %rows = sum(%x, axis=[1], keepdim=true, dtype=int32) %columns = sum(%x, axis=[0], dtype=int32)
    %both = add(%rows, %columns) %y = add(%x, %both) return %y)";

/// On the first GPU. It does not wait for the legacy stream.
class OwnStream : public Stream {
 public:
  OwnStream() {
    const CUcontext context = cuda::Gpu::at(0).context();
    const cuda::Current current(context);
    CUstream stream = nullptr;
    cuda::driver().cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    owner_ = cuda::own(context, stream, cuda::driver().cuStreamDestroy);
    handle = stream;
  }

 private:
  std::shared_ptr<void> owner_;
};

inline Numbers on_host(const Tensor& tensor, Stream stream = {}) {
  return numbers(tensor.to(Device::cpu(), stream));
}

}  // namespace canela::test
