#include "driver/views.h"

#include <algorithm>

#include "fusion/index_map.h"

namespace canela::driver {
namespace {

ir::Value viewed_by(ir::Value value) {
  while (value.node() != nullptr && value.node()->info().is_view)
    value = value.node()->operands[0][0];
  return value;
}

SymbolicView window_of(ir::Value value, bool is_of_result, std::size_t base) {
  fusion::StridedView view = fusion::strided_view(value);
  return {is_of_result, base, value.shape(), std::move(view.strides), std::move(view.offset)};
}

bool is_from_contiguous(const ir::Node& primitive) { return primitive.origin.op == "contiguous"; }

// In eager Paddle, a reshape copies if strides cannot express it.
bool copies(const ir::Node& reshape) {
  const fusion::StridedView view = fusion::strided_view(reshape.result());
  const ir::Value operand = reshape.operands[0][0];
  return view.base != fusion::strided_view(operand).base ||
         (is_from_contiguous(reshape) && reshape.result().rank() == 1 && view.strides[0] != 1);
}

/// How eager Paddle comes by the memory of a value, if all inputs are dense.
struct Lineage {
  ir::Value owner;
  std::vector<const ir::Node*> reshapes;
};

Lineage lineage_of(ir::Value value) {
  Lineage lineage{value, {}};
  for (const ir::Node* node = value.node(); node != nullptr && fusion::is_movement(*node);
       node = lineage.owner.node()) {
    if (node->kind == ir::OpKind::prim_reshape) {
      if (copies(*node)) break;
      lineage.reshapes.push_back(node);
    }
    lineage.owner = node->operands[0][0];
  }
  return lineage;
}

std::optional<SymbolicView> as_view(const ir::Graph& program, const ir::Graph& primitives,
                                    std::size_t output) {
  const ir::Value viewed = viewed_by(program.outputs()[output]);
  const ir::Value value = primitives.outputs()[output];
  const fusion::StridedView view = fusion::strided_view(value);
  if (!std::ranges::all_of(view.strides, ir::provably_nonnegative)) return std::nullopt;
  const Lineage lineage = lineage_of(value);
  if (const auto input = viewed.input_position()) {
    if (view.base.input_position() != input || lineage.owner != view.base) return std::nullopt;
    SymbolicView window = window_of(value, false, *input);
    for (const ir::Node* reshape : lineage.reshapes) {
      window.steps.push_back(window_of(reshape->result(), false, *input));
      window.steps.back().must_be_dense = is_from_contiguous(*reshape);
    }
    return window;
  }
  // The first output that holds all of the memory is computed.
  for (std::size_t other = 0; other < program.outputs().size(); ++other) {
    const ir::Value whole = primitives.outputs()[other];
    if (fusion::storage_of(whole) == view.base && viewed_by(program.outputs()[other]) == viewed &&
        lineage_of(whole).owner == lineage.owner) {
      return other == output ? std::nullopt : std::optional(window_of(value, true, other));
    }
  }
  return std::nullopt;
}

}  // namespace

View SymbolicView::bind(const ir::Bindings& bindings) const {
  View view{is_of_result, base, evaluate(shape, bindings), evaluate(strides, bindings),
            evaluate(offset, bindings)};
  // An axis of size 1 may have any stride. This one lets a dense view be recognised as dense.
  std::int64_t dense = 1;
  for (std::size_t axis = view.shape.size(); axis-- > 0;) {
    if (view.shape[axis] == 1) view.strides[axis] = dense;
    if (view.shape[axis] == 0) view.offset = 0;
    dense = view.strides[axis] * view.shape[axis];
  }
  view.must_be_dense = must_be_dense;
  if (steps.empty()) return view;
  std::vector<View> bound;
  bound.reserve(steps.size());
  for (const SymbolicView& step : steps) bound.push_back(step.bind(bindings));
  view.steps = std::make_shared<const std::vector<View>>(std::move(bound));
  return view;
}

std::vector<std::optional<SymbolicView>> take_views(const ir::Graph& program,
                                                    ir::Graph& primitives) {
  std::vector<std::optional<SymbolicView>> views(program.outputs().size());
  if (!program.writes().empty()) return views;  // A view would show the input as written.
  ir::Values computed;
  for (std::size_t i = 0; i < views.size(); ++i) {
    views[i] = as_view(program, primitives, i);
    if (!views[i]) computed.push_back(primitives.outputs()[i]);
  }
  primitives.set_outputs(std::move(computed));
  return views;
}

}  // namespace canela::driver
