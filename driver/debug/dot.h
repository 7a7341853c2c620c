#pragma once

#include "driver/pipeline.h"

namespace canela::driver {

/// A Graphviz graph of the user's ops, with a box around those of each kernel. An op that several
/// kernels compute is in each, and a dashed edge says why two kernels are not one.
std::string to_dot(const std::vector<std::shared_ptr<const Variant>>& variants);

}  // namespace canela::driver
