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

std::optional<SymbolicView> as_view(const ir::Graph& program, const ir::Graph& primitives,
                                    std::size_t output) {
  const ir::Value viewed = viewed_by(program.outputs()[output]);
  const ir::Value value = primitives.outputs()[output];
  const fusion::StridedView view = fusion::strided_view(value);
  if (!std::ranges::all_of(view.strides, ir::provably_nonnegative)) return std::nullopt;
  const auto of = [&](bool is_of_result, std::size_t base) {
    return SymbolicView{is_of_result, base, value.shape(), view.strides, view.offset};
  };
  if (const auto input = viewed.input_position()) {
    return view.base.input_position() == input ? std::optional(of(false, *input)) : std::nullopt;
  }
  // The first output that holds all of the memory is computed.
  for (std::size_t other = 0; other < program.outputs().size(); ++other) {
    if (fusion::storage_of(primitives.outputs()[other]) == view.base &&
        viewed_by(program.outputs()[other]) == viewed) {
      return other == output ? std::nullopt : std::optional(of(true, other));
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
