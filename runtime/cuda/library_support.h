// What the calls to cuBLASLt and cuDNN share.
#pragma once

#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <mutex>

#include "canela/error.h"
#include "runtime/cuda/context.h"
#include "runtime/cuda/library.h"

namespace canela::cuda {

bool has_cublaslt();
bool has_cudnn();

/// The two cases of `bind`.
std::unique_ptr<BoundCall> bind_matmul(const Matmul& call, const ir::Bindings& sizes, int device,
                                       bool aligned);
std::unique_ptr<BoundCall> bind_convolution(const Convolution& call, const ir::Bindings& sizes,
                                            int device, bool aligned);

/// A library's table of functions, or null if it cannot be opened. Never destroyed, since calls are
/// dropped during exit.
template <class Table>
const Table* opened() {
  static const Table* const table = []() -> const Table* {
    try {
      return new Table;
    } catch (const Error&) {
      return nullptr;
    }
  }();
  return table;
}

/// The device's one `Handle`, made at first use. Like the primary context, it is never destroyed.
template <class Handle>
Handle& handle_of(int device) {
  static std::mutex& mutex = *new std::mutex;
  static auto& handles = *new std::map<int, Handle>;
  const std::scoped_lock lock(mutex);
  return handles.try_emplace(device).first->second;
}

inline bool is_positive_int(std::int64_t size) {
  return size > 0 && size <= std::numeric_limits<int>::max();
}

/// A descriptor of either library. A failure to destroy it is ignored.
template <class Descriptor>
using Owned = std::unique_ptr<Descriptor, std::function<void(Descriptor*)>>;

/// Calls `create(&descriptor, arguments...)`. Both functions are members of a library's table.
template <class Descriptor, class Status, auto check>
Owned<Descriptor> created(const auto& create, const Symbol<Status(Descriptor*), check>& destroy,
                          auto... arguments) {
  Descriptor* descriptor = nullptr;
  create(&descriptor, arguments...);
  return {descriptor, destroy.unchecked};
}

/// A factor on the host, which is a double for float64 and a float for the other types.
class Scale {
 public:
  Scale(double value, DType dtype)
      : wide_(value), narrow_(static_cast<float>(value)), is_wide_(dtype == f64) {}
  const void* get() const { return is_wide_ ? static_cast<const void*>(&wide_) : &narrow_; }

 private:
  double wide_;
  float narrow_;
  bool is_wide_;
};

}  // namespace canela::cuda
