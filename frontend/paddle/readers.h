// The readers of Paddle's two formats of program.
#pragma once

#include <string>
#include <string_view>

#include "frontend/paddle/saved_program.h"

namespace canela::frontend {

/// Reads Paddle's PIR JSON into composite ops, each with its place in the block as its origin.
/// Throws Unsupported for a valid op that has no translation, and Error for anything malformed.
SavedProgram open_pir(std::string_view text);

/// Reads a ProgramDesc, which is what `.pdmodel` and `__model__` files hold.
SavedProgram open_legacy(std::string bytes);

}  // namespace canela::frontend
