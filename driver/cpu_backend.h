#pragma once

#include "codegen_llvm/choices.h"
#include "driver/backend.h"

namespace canela::driver {

std::unique_ptr<Backend> cpu_backend(const Settings& settings, cpu::Choices choices = {});

}  // namespace canela::driver
