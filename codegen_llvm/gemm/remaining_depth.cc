#include "codegen_llvm/gemm/remaining_depth.h"

#include <algorithm>

#include "ir/prim.gen.h"

namespace canela::cpu {
namespace {

bool is_wide_window(const ir::Node& node) {
  return node.kind == ir::OpKind::prim_window &&
         std::ranges::any_of(ir::prim::WindowOp{node}.sizes(),
                             [](const Dim& size) { return size != 1; });
}

}  // namespace

RemainingDepth::RemainingDepth(const KernelProgram& program)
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

double RemainingDepth::after(const Nest& nest) const {
  double depth = 0;
  for (const BufferId id : nest.stored()) {
    if (const ir::Value value = program_.buffers[id].value)
      depth = std::max(depth, by_value_[value.id()].value());
  }
  return depth;
}

}  // namespace canela::cpu
