#pragma once

#include "codegen_llvm/choices.h"
#include "driver/backend.h"

namespace canela::driver {

/// With `choices`, no plan is stored or looked for.
std::unique_ptr<Backend> cpu_backend(const Settings& settings,
                                     const std::optional<cpu::Choices>& choices = std::nullopt);

}  // namespace canela::driver
