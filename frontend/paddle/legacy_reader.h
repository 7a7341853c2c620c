#pragma once

#include <string>

#include "frontend/paddle/saved_program.h"

namespace canela::frontend {

/// Reads a ProgramDesc, which is what `.pdmodel` and `__model__` files hold.
SavedProgram open_legacy(std::string bytes);

}  // namespace canela::frontend
