// What every entry point of the stand-in driver does: lock, count, fail on request, check handles.
#pragma once

#include <cuda.h>

#include <functional>
#include <memory>
#include <string_view>

#include "tests/cuda_host/stand_in.h"

namespace cuda_host {

/// Thrown where the real driver returns an error.
struct Refusal {
  CUresult result;
};

inline void require(bool condition, CUresult otherwise = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Refusal{otherwise};
}

/// Runs `body` under the one lock, unless this call is chosen to fail. One with no name never is.
CUresult call(std::string_view function, const std::function<void()>& body);

/// For a call that gives something back. It takes effect even if it is chosen to fail, as after an
/// earlier asynchronous error. A refusal is fatal, since a destructor would ignore it.
CUresult releasing_call(std::string_view function, const std::function<void()>& body);

void add_handle(std::shared_ptr<void> object);
/// Both end the process unless the handle is live.
std::shared_ptr<void> find_handle(const void* handle);
void destroy_handle(const void* handle);

template <class Object>
Object* new_handle(Object object) {
  const auto owner = std::make_shared<Object>(std::move(object));
  add_handle(owner);
  return owner.get();
}

template <class Object>
Object& live(Object* handle) {
  return *static_cast<Object*>(find_handle(handle).get());
}

/// A table that outlives the destructors of other libraries, which may still call the driver.
template <class Table>
Table& immortal() {
  static Table& table = *new Table;
  return table;
}

}  // namespace cuda_host
