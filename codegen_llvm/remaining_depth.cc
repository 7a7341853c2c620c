#include "codegen_llvm/remaining_depth.h"

#include <algorithm>

namespace canela::cpu {
namespace {

bool is_wide_window(const ir::Node& node) {
  if (node.kind != ir::OpKind::prim_window) return false;
  const ir::Shape shape = node.result().shape();
  return std::any_of(shape.begin() + std::ssize(node.operands.front().front().shape()), shape.end(),
                     [](const ir::Dim& size) { return size != 1; });
}

}  // namespace

RemainingDepth::RemainingDepth(const fusion::KernelProgram& program)
    : program_(program), by_value_(program.graph->value_count()) {
  const std::vector<const ir::Node*>& nodes = program.graph->nodes();
  std::for_each(nodes.rbegin(), nodes.rend(), [&](const ir::Node* node) {
    double depth = 0;
    for (const ir::Value result : node->all_results())
      depth = std::max(depth, by_value_[result.id()].value());
    if (is_wide_window(*node)) ++depth;
    for (const ir::Value operand : node->all_operands()) {
      by_value_[operand.id()].total += depth;
      ++by_value_[operand.id()].count;
    }
  });
}

double RemainingDepth::after(const fusion::Nest& nest) const {
  double depth = 0;
  for (const fusion::BufferId id : nest.stored()) {
    if (const ir::Value value = program_.buffers[id].value)
      depth = std::max(depth, by_value_[value.id()].value());
  }
  return depth;
}

}  // namespace canela::cpu
