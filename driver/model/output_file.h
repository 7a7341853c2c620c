#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "canela/export.h"

namespace canela::driver {

/// Writes `parts`, end to end, to a file that the user named. Symbolic links are followed, and
/// stay. A regular file is replaced at once or not at all, and keeps its permissions. Anything
/// else, such as a FIFO or a device, is written to.
CANELA_API void write_output_file(const std::filesystem::path& path,
                                  const std::vector<std::string_view>& parts);

}  // namespace canela::driver
