#include "python/paddle/lent_memory.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>

#include <algorithm>
#include <functional>
#include <mutex>
#include <utility>

#include "python/arrays.h"
#include "python/dlpack.h"

namespace canela::python {
namespace {

constinit std::mutex lent_mutex;
constinit LentMemory* newest_lent = nullptr;
[[maybe_unused]] const int kLentForkHandlers = pthread_atfork(
    [] { lent_mutex.lock(); }, [] { lent_mutex.unlock(); }, [] { lent_mutex.unlock(); });

}  // namespace

LentMemory::LentMemory(const Tensor& tensor) {
  if (tensor.device() != Device::cpu()) return;
  bytes_ = {static_cast<std::byte*>(tensor.data()), tensor.nbytes()};
  const std::scoped_lock lock(lent_mutex);
  older_ = std::exchange(newest_lent, this);
  if (older_ != nullptr) older_->newer_ = this;
}

LentMemory::~LentMemory() {
  if (bytes_.empty()) return;
  const std::scoped_lock lock(lent_mutex);
  (newer_ != nullptr ? newer_->older_ : newest_lent) = older_;
  if (older_ != nullptr) older_->newer_ = newer_;
}

std::span<std::byte> LentMemory::around(const std::byte* address) {
  const std::scoped_lock lock(lent_mutex);

  for (const LentMemory* lent = newest_lent; lent != nullptr; lent = lent->older_) {
    const std::byte* end = lent->bytes_.data() + lent->bytes_.size();
    if (!std::less()(address, lent->bytes_.data()) && std::less()(address, end))
      return lent->bytes_;
  }
  return {};
}

nb::object open_capsule_of_result(nb::handle capsule) {
  const dlpack::Array* peeked = dlpack::array_in(capsule);
  if (peeked == nullptr || peeked->device.device_type != dlpack::kCpu) return nb::none();
  const std::byte* first = static_cast<std::byte*>(peeked->data) + peeked->byte_offset;
  // An empty view need not point into the memory that it keeps alive.
  const bool is_empty = std::ranges::count(std::span(peeked->shape, peeked->ndim), 0) > 0;
  const std::span<std::byte> whole = is_empty ? std::span<std::byte>() : LentMemory::around(first);
  if (whole.empty() && !is_empty) return nb::none();

  const auto array = nb::cast<InputArray>(capsule, /*convert=*/false);
  const nb::capsule owner(new InputArray(array),
                          [](void* held) noexcept { delete static_cast<InputArray*>(held); });
  const nb::ndarray<nb::numpy> elements(whole.data(), {whole.size() / array.itemsize()}, owner, {},
                                        dlpack::for_numpy(array.dtype()));
  return nb::make_tuple(elements, std::vector(array.shape_ptr(), array.shape_ptr() + array.ndim()),
                        std::vector(array.stride_ptr(), array.stride_ptr() + array.ndim()),
                        is_empty ? 0 : first - whole.data());
}

}  // namespace canela::python
