#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "canela/export.h"

namespace canela::driver {

/// Shows on standard error how far some long work has come, as in "compiled 3 of 8 functions". A
/// terminal gets one line that is rewritten, and a log a line every few seconds.
CANELA_API std::function<void(std::size_t done, std::size_t total)> progress_printer(
    std::string verb, std::string noun);

}  // namespace canela::driver
