#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace canela::cli {

/// Reads "1,3,640,640" or "1x3x640x640".
std::vector<std::int64_t> sizes_in(std::string_view text);

}  // namespace canela::cli
