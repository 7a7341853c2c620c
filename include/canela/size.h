#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>

namespace canela {

/// A fixed size, or the name of one that each call sets. Equal names mean equal sizes.
struct Size {
  // NOLINTBEGIN(*-explicit-*): these stand for what is written at a call, as in {"batch", 768}
  Size(std::integral auto size) : value(static_cast<std::int64_t>(size)) {}
  Size(std::string name) : value(std::move(name)) {}
  Size(const char* name) : value(std::string(name == nullptr ? "" : name)) {}
  // NOLINTEND(*-explicit-*)

  bool operator==(const Size&) const = default;

  std::variant<std::int64_t, std::string> value;
};

}  // namespace canela
