#include "runtime/digest.h"

#include <fmt/format.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>

namespace canela::runtime {

std::string Digest::hex() const {
  return fmt::format("{:02x}", fmt::join(std::bit_cast<std::array<std::uint8_t, 16>>(bytes), ""));
}

Digest digest_of(std::initializer_list<std::string_view> parts) {
  XXH3_state_t state;
  XXH3_128bits_reset(&state);
  for (const std::string_view part : parts) {
    const std::uint64_t size = part.size();
    XXH3_128bits_update(&state, &size, sizeof size);
    XXH3_128bits_update(&state, part.data(), part.size());
  }
  return std::bit_cast<Digest>(XXH3_128bits_digest(&state));
}

}  // namespace canela::runtime
