#pragma once

#include <memory>
#include <string_view>

#include "frontend/paddle/saved_program.h"
#include "frontend/program_builder.h"
#include "ir/graph.h"

namespace canela::frontend {

/// Reads Paddle's PIR JSON into composite ops, each with its place in the block as its origin.
///
/// Data and parameter ops become inputs, in order, but for those named in `constants`. Throws
/// Unsupported for a valid op that has no translation, and Error for anything malformed.
std::shared_ptr<ir::Graph> read_pir(std::string_view text, const Constants& constants = {});

/// For a saved model, whose parameters are all constants.
SavedProgram open_pir(std::string_view text);

}  // namespace canela::frontend
