#pragma once

#include <optional>
#include <vector>

#include "driver/compiled.h"
#include "ir/graph.h"

namespace canela::driver {

/// A View before its sizes are known.
struct SymbolicView {
  bool is_of_result;
  std::size_t base;
  ir::Shape shape;
  ir::Shape strides;
  ir::Dim offset;
  std::vector<SymbolicView> steps = {};
  bool must_be_dense = false;

  View bind(const ir::Bindings& bindings) const;
};

/// One entry for each output of `program`: a view if only view ops separate it from an input or
/// another output. Removes those outputs from `primitives`, its decomposition.
std::vector<std::optional<SymbolicView>> take_views(const ir::Graph& program,
                                                    ir::Graph& primitives);

}  // namespace canela::driver
