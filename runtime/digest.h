#pragma once

#include <array>
#include <initializer_list>
#include <string>
#include <string_view>

namespace canela::runtime {

/// 128 bits of XXH3. It tells contents apart and shows damage, but does not resist forgery.
struct Digest {
  std::array<char, 16> bytes;

  auto operator<=>(const Digest&) const = default;
  std::string_view view() const { return {bytes.data(), bytes.size()}; }
  std::string hex() const;
};

/// The boundaries between the parts count too: {"ab", "c"} differs from {"a", "bc"}.
Digest digest_of(std::initializer_list<std::string_view> parts);

}  // namespace canela::runtime
