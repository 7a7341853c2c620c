#include "driver/views.h"

#include <algorithm>

#include "fusion/index_map.h"

namespace canela::driver {
namespace {

std::optional<SymbolicView> as_view(ir::Value output, ir::Value decomposed) {
  while (output.node() != nullptr && output.node()->info().is_view) {
    output = output.node()->operands[0][0];
  }
  if (!output.input_position()) return std::nullopt;
  fusion::StridedView view = fusion::strided_view(decomposed);
  if (view.base.input_position() != output.input_position() ||
      !std::ranges::all_of(view.strides, ir::provably_nonnegative)) {
    return std::nullopt;
  }
  return SymbolicView{*output.input_position(), decomposed.shape(), std::move(view.strides),
                      view.offset};
}

}  // namespace

View SymbolicView::bind(const ir::Bindings& bindings) const {
  View view{input, evaluate(shape, bindings), evaluate(strides, bindings),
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
    views[i] = as_view(program.outputs()[i], primitives.outputs()[i]);
    if (!views[i]) computed.push_back(primitives.outputs()[i]);
  }
  primitives.set_outputs(std::move(computed));
  return views;
}

}  // namespace canela::driver
