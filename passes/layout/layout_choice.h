#pragma once

#include <unordered_map>

#include "passes/layout/axis_order.h"

namespace canela::passes {

/// The orders in which an op reads its first operand and gives its result.
struct Layout {
  Order operand;
  Order result;

  /// Only a gather's indices can differ from the first operand in rank.
  const Order& of_operand(ir::Value x) const {
    return x.rank() == operand.size() ? operand : result;
  }
};

/// The ops that should not work in row-major order, so that few elements are transposed.
std::unordered_map<const ir::Node*, Layout> choose_layouts(const ir::Graph& graph);

}  // namespace canela::passes
