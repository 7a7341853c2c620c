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
    /// The attributes of a class and of its bases.
    attributes,
  };

  /// `key` is the key for `entry`, the descriptor for `slot`, and for `items` the built-in class
  /// whose iterator is used.
  void add(Kind kind, nb::handle object, nb::handle key);
  bool holds() const;

  int traverse(visitproc visit, void* arg) const;
  void clear();

 private:
  struct Check {
    Kind kind;
    nb::object object;
    nb::object key;
    std::vector<nb::object> expected;
    unsigned version;
  };

  /// A word in the object that changes whenever its check could fail. A network has thousands of
  /// checks, all out of cache after a call, and only loads as plain as these overlap.
  struct Stamp {
    const void* address;
    std::uint64_t value;
  };

  std::vector<Check> checks_;
  /// For each check. The address is null if it has no such word.
  std::vector<Stamp> stamps_;
};

void bind_state_guard(nb::module_& module);

}  // namespace canela::python
