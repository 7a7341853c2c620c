#pragma once

#include <string>

#include "driver/pipeline.h"

namespace canela::driver {

/// The ops of the user's program that a kernel computes, such as "add, softmax".
std::string source_ops(const fusion::Kernel& kernel);

/// A line for each kernel, and under it why it is not part of an earlier one.
std::string explain(const Variant& variant);
/// The same for one phase, whose kernels are numbered from `first`.
std::string explain(const CompiledPhase& phase, std::size_t first);

}  // namespace canela::driver
