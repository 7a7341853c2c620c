#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace canela::cpu {

/// Machine code in this process's memory, which is freed with the library.
class Library {
 public:
  /// Links the results of `compile_object` with each other, SLEEF and the C library.
  explicit Library(std::span<const std::string> objects);
  Library(Library&&) noexcept;
  Library& operator=(Library&&) noexcept;
  ~Library();

  /// Never null. Throws if the function, or one that it calls, is missing.
  void* function(std::string_view name) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace canela::cpu
