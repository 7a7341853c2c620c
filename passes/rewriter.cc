#include "passes/rewriter.h"

#include <utility>

#include "ir/scalar_eval.h"

namespace canela::passes {

using namespace ir;
using enum OpKind;

Value Rewriter::add(Operation operation) {
  if (const Value known = table_.find(operation)) return known;
  const Node& node = graph_.add(std::move(operation));
  Value value = fold_constants(*this, node);
  if (!value) value = apply_algebra(*this, node);
  // Sizes that are equal but spelled differently do not swap: only a literal 1 broadcasts.
  if (!value || value.type() != node.result().type()) value = node.result();
  table_.insert(node, value);
  return value;
}

Value Rewriter::add_as_is(Operation operation) {
  if (const Value known = table_.find(operation)) return known;
  const Node& node = graph_.add(std::move(operation));
  table_.insert(node, node.result());
  return node.result();
}

std::optional<Scalar> Rewriter::splat_of(Value value) const {
  const auto found = splats_.find(value);
  return found == splats_.end() ? std::nullopt : std::optional(found->second);
}

Value Rewriter::splat(Scalar scalar, const Type& type) {
  scalar = convert(scalar, type.dtype);
  const auto add_splat = [&](Operation operation) {
    return splats_.emplace(add_as_is(std::move(operation)), scalar).first->first;
  };
  Value value = add_splat({prim_scalar, {}, {scalar, type.dtype}});
  const Shape ones(type.shape.size(), 1);
  if (!ones.empty()) value = add_splat({prim_reshape, {{value}}, {ones}});
  if (ones != type.shape) value = add_splat({prim_broadcast, {{value}}, {type.shape, Ints()}});
  return value;
}

}  // namespace canela::passes
