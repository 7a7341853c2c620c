#pragma once

#include <functional>

#include "driver/backend.h"

namespace canela::driver {

/// A back end that hands its code to `take` and loads nothing, so its device need not be here. What
/// it compiles cannot be called.
std::shared_ptr<const Backend> dry_backend(const Settings& settings,
                                           std::function<void(Code&)> take);

}  // namespace canela::driver
