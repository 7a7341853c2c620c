#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <vector>

namespace canela::python {

namespace nb = nanobind;

/// Remembers which objects some Python objects refer to, and tells whether they all still do. It
/// runs no Python code, and keeps what it remembers alive, so that no address is used twice.
class StateGuard {
 public:
  enum class Kind : std::uint8_t {
    /// Every key and value of a dict.
    entries,
    /// The value under one key of a dict, or that there is none.
    entry,
    /// What iterating over a built-in container gives.
    items,
    /// What a built-in descriptor gives for the object, or that it gives nothing.
    slot,
    /// What a built-in descriptor makes for the object, which is compared by value.
    value,
    /// The attributes of a class and of its bases.
    attributes,
  };

  /// `key` is the key for `entry`, the descriptor for `slot` and `value`, and for `items` the
  /// built-in class whose iterator is used.
  void add(Kind kind, nb::handle object, nb::handle key);
  bool holds();

  int traverse(visitproc visit, void* arg) const;
  void clear();

 private:
  struct Check {
    nb::object object;
    nb::object key;
    /// Where its referents lie in `expected_`.
    std::uint32_t begin;
    std::uint32_t end;
    unsigned version;
    Kind kind;
  };

  /// A word in an object. Its check cannot fail until one of its stamps has changed.
  struct Stamp {
    const std::byte* address;
    std::uint64_t value;
    std::uint32_t check;
  };

  bool holds(const Check& check) const;

  // A network has thousands of checks, all out of cache after a call. So nothing here points to
  // memory of its own, and the stamps are read in the order of their addresses.
  std::vector<Check> stamped_;
  std::vector<Check> unstamped_;
  std::vector<nb::object> expected_;
  std::vector<Stamp> stamps_;
  bool is_sorted_ = true;
};

void bind_state_guard(nb::module_& module);

}  // namespace canela::python
