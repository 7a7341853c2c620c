// The sizes that guide schedules when there is no call to look at.
#pragma once

#include "canela/executable.h"
#include "ir/graph.h"

namespace canela::driver {

/// Gives each symbol of an input's `shape` its size, unless it has one.
void bind_symbols(const ir::Shape& shape, const std::vector<std::int64_t>& sizes,
                  ir::Bindings& bindings);

/// What `options.shapes` says of the program's symbols. Throws for a shape that its input cannot
/// have.
ir::Bindings likely_sizes(const ir::Graph& program, const CompileOptions& options);

}  // namespace canela::driver
