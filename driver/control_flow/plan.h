// Cuts a program at its control flow and its ops on arrays.
#pragma once

#include "driver/control_flow/subprogram.h"

namespace canela::driver {

/// Positions in a call's table of tensors and arrays.
using Slots = std::vector<std::size_t>;

struct Statement;

struct FlowBlock {
  Slots arguments;
  std::vector<Statement> statements;
  Slots yields;
};

/// A subprogram, or else an op of ops/flow.yaml.
struct Statement {
  std::unique_ptr<Subprogram> subprogram;
  const ir::Node* node;
  Slots operands;
  Slots results = {};
  std::vector<FlowBlock> regions = {};
  /// The slots that nothing reads after this statement.
  Slots drops = {};
};

struct FlowPlan {
  /// The body ends in a subprogram with all the outputs and writes, and yields nothing.
  FlowBlock body;
  std::size_t slots;
};

/// The program must outlive the plan.
FlowPlan plan_flow(const ir::Graph& program, const Settings& settings,
                   const std::shared_ptr<const Backend>& backend);

}  // namespace canela::driver
