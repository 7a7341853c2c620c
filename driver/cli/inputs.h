// Makes a run's inputs from the command's files and shapes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "driver/model/model.h"

namespace canela::cli {

/// A tensor for each of the model's inputs. `files` are "NAME=FILE", or else files for the first
/// inputs that are left. The others are random, if `shaped` names them, a compiled file has their
/// shapes, or their sizes are fixed.
std::vector<Tensor> gather_inputs(const driver::Model& model, const std::vector<std::string>& files,
                                  const std::vector<std::string>& shaped);

/// Reads "1,3,640,640" or "1x3x640x640".
std::vector<std::int64_t> sizes_in(std::string_view text);

}  // namespace canela::cli
