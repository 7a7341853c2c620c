#pragma once

#include <unordered_map>

#include "passes/layout/axis_order.h"

namespace canela::passes {

/// The orders in which an op reads its first operand and gives its result.
struct Layout {
  Order operand;
  Order result;

  /// The order in which the op reads `x`. Only a gather's indices can take the result's order.
  const Order& of_operand(ir::Value x) const {
    return x.rank() == operand.size() ? operand : result;
  }
};

/// Chooses layouts that transpose few elements. Ops that stay in row-major order are left out.
std::unordered_map<const ir::Node*, Layout> choose_layouts(const ir::Graph& graph);

}  // namespace canela::passes
