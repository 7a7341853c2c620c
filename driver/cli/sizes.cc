#include "driver/cli/inputs.h"

#include <charconv>

#include "ir/error.h"
#include "ir/type.h"

namespace canela::cli {

std::vector<std::int64_t> sizes_in(std::string_view text) {
  std::vector<std::int64_t> sizes;
  for (const char* next = text.begin(); next != text.end();) {
    if (std::string_view(" ,x[]").find(*next) != std::string_view::npos) {
      ++next;
      continue;
    }
    const auto [end, error] = std::from_chars(next, text.end(), sizes.emplace_back());
    if (error != std::errc() || sizes.back() < 0 || sizes.size() > ir::kMaxRank) {
      fail("expected up to {} sizes such as 1,3,640,640, got '{}'", ir::kMaxRank, text);
    }
    next = end;
  }
  return sizes;
}

}  // namespace canela::cli
