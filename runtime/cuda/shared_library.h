// NVIDIA's libraries are opened at run time, so that Canela loads and runs on the CPU without them.
#pragma once

#include <dlfcn.h>

#include <string>

#include "ir/error.h"

namespace canela::cuda {

template <class Function, auto check>
struct Symbol;

/// A C function that returns a status. Calling it hands the status and its name to `check`.
template <class Status, class... Parameters, auto check>
struct Symbol<Status(Parameters...), check> {
  Status (*unchecked)(Parameters...);
  const char* name;

  void operator()(Parameters... arguments) const { check(unchecked(arguments...), name); }
};

/// Stays open until the process ends.
class SharedLibrary {
 public:
  /// Throws, starting with `need`, if the dynamic loader cannot open the file.
  SharedLibrary(const std::string& file, std::string_view need)
      : handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)), file_(file) {
    if (handle_ == nullptr) fail("{}: {}", need, dlerror());
  }

  template <class Function>
  Function* find(const char* symbol) const {
    void* address = dlsym(handle_, symbol);
    if (address == nullptr) fail("{} is too old: it has no {}", file_, symbol);
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_;
  std::string file_;
};

}  // namespace canela::cuda

#define CANELA_TEXT(name) #name

/// Declares a member of a table whose first member is `SharedLibrary library`, and which has a
/// static `check(status, name)`. It binds the version that the library's header maps `name` to.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define CANELA_SYMBOL(name)                                  \
  ::canela::cuda::Symbol<decltype(::name), check> name {     \
    library.find<decltype(::name)>(CANELA_TEXT(name)), #name \
  }
// NOLINTEND(bugprone-macro-parentheses)
