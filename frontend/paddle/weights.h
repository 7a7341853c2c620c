#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "frontend/paddle/saved_program.h"

namespace canela::frontend {

/// Reads a file that holds just these parameters, in this order. Errors begin with the file's name.
std::vector<Tensor> read_weights(const std::filesystem::path& file,
                                 std::span<const Parameter> parameters);

}  // namespace canela::frontend
