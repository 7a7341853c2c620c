#include "fusion/lowering/index_map.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "fusion/kernel/kernel.h"
#include "ir/prim.gen.h"
#include "ir/schema.h"

namespace canela::fusion {
namespace {

using ir::Dim;
using ir::OpKind;
using ir::Shape;
using ir::Value;
namespace prim = ir::prim;

// Longer chains of views are cut, to keep the search linear.
constexpr std::size_t kMaxViewDepth = 32;

Index delinearize(Dim position, const Shape& shape) {
  Index index(shape.size());
  const auto outermost = std::ranges::find_if(shape, [](const Dim& size) { return size != 1; });
  for (auto size = shape.end(); size-- > outermost;) {
    const Dim rest = size == outermost ? Dim(0) : floor_div(position, *size);
    index[size - shape.begin()] = position - rest * *size;
    position = rest;
  }
  return index;
}

// Sizes that are equal on both sides keep their index, however the others are regrouped.
Index reshape_index(const Index& index, const Shape& from, const Shape& to) {
  const auto front = std::ranges::mismatch(from, to).in1 - from.begin();
  const auto back =
      std::mismatch(from.rbegin(), from.rend() - front, to.rbegin(), to.rend() - front).first -
      from.rbegin();
  const auto middle = [&](const Shape& dims) {
    return Shape(dims.begin() + front, dims.end() - back);
  };
  Index result = delinearize(linearize(middle(index), middle(from)), middle(to));
  result.insert(result.begin(), index.begin(), index.begin() + front);
  result.insert(result.end(), index.end() - back, index.end());
  return result;
}

StridedView dense(Value whole) { return {storage_of(whole), 0, dense_strides(whole.shape())}; }

std::optional<StridedView> view_through(const ir::Node& movement, const StridedView& operand) {
  const Shape shape = movement.result().shape();
  Index probe;
  for (const Dim& size : shape) {
    probe.push_back(size == 1 ? 0 : Dim::index(static_cast<int>(probe.size()), size));
  }
  const Index index = operand_index(movement, probe);
  StridedView view{operand.base, operand.offset, {}};
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    view.offset = view.offset + index[axis] * operand.strides[axis];
  }
  for (const Dim& position : probe) {
    const auto stride = position == 0 ? Dim(1) : coefficient(view.offset, position);
    if (!stride || stride->has_index()) return std::nullopt;
    view.offset = view.offset - *stride * position;
    view.strides.push_back(*stride);
  }
  return view;
}

// Looks through as many movement primitives as strides can express.
StridedView strided_view(Value value) {
  std::vector<const ir::Node*> chain;
  while (value.node() != nullptr && is_movement(*value.node()) && chain.size() < kMaxViewDepth) {
    chain.push_back(value.node());
    value = value.node()->operands[0][0];
  }
  StridedView view = dense(value);
  for (const ir::Node* node : std::views::reverse(chain)) {
    // Only a reshape can fail, and it is dense once its operand is stored.
    view = view_through(*node, view).value_or(dense(node->result()));
  }
  return view;
}

}  // namespace

bool is_movement(const ir::Node& node) {
  return ir::is_view_primitive(node) && node.kind != OpKind::prim_window;
}

bool moves_last_axis(const ir::Node& node) {
  if (node.kind != OpKind::prim_transpose) return false;
  const ir::Ints& perm = prim::TransposeOp{node}.perm();
  return !perm.empty() && std::cmp_not_equal(perm.back() + 1, perm.size());
}

double typical_numel(Value value) {
  double count = 1;
  for (const Dim& size : value.shape()) count *= typical_size(size);
  return count;
}

Index operand_index(const ir::Node& movement, const Index& index) {
  const Shape shape = movement.operands[0][0].shape();
  if (movement.kind == OpKind::prim_reshape) {
    return reshape_index(index, movement.result().shape(), shape);
  }
  Index result = index;
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    if (movement.kind == OpKind::prim_transpose) {
      result[prim::TransposeOp{movement}.perm()[axis]] = index[axis];
    } else if (shape[axis] == 1) {
      result[axis] = 0;
    } else if (movement.kind == OpKind::prim_slice) {
      const prim::SliceOp slice{movement};
      result[axis] = slice.x().graph().shapes().resolve(slice.starts()[axis]) +
                     index[axis] * slice.steps()[axis];
    } else if (std::ranges::binary_search(prim::BroadcastOp{movement}.open_axes(),
                                          static_cast<std::int64_t>(axis))) {
      result[axis] = index[axis] * min(shape[axis] - 1, 1);  // The stride is 0 for a size of 1.
    }
  }
  return result;
}

Dim linearize(const Index& index, const Shape& shape) {
  Dim position;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    position = position * shape[axis] + index[axis];
  }
  return position;
}

Value behind_views(Value value) {
  while (value.node() != nullptr && is_movement(*value.node()))
    value = value.node()->operands[0][0];
  return value;
}

ir::Values stored_operands(const ir::Operation& routine) {
  ir::Values operands = routine.all_operands();
  const Value element = behind_views(operands.front());
  if (routine.kind == ir::OpKind::prim_scatter && element.numel() == 1) operands.front() = element;
  return operands;
}

Value storage_of(Value value) {
  while (value.is(OpKind::prim_reshape)) value = prim::ReshapeOp{*value.node()}.x();
  return value;
}

StridedView source_of(const ir::Node& gather) {
  const Value x = prim::GatherOp{gather}.x();
  const ir::Node* last = storage_of(x).node();
  const bool enlarges = typical_numel(gather.result()) > typical_numel(x);
  return enlarges && last != nullptr && moves_last_axis(*last) ? dense(x) : strided_view(x);
}

}  // namespace canela::fusion
