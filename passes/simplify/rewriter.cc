#include "passes/simplify/rewriter.h"

#include <utility>

#include "ir/error.h"
#include "ir/graph_copier.h"
#include "ir/interpreter/scalar_eval.h"
#include "ir/prim.gen.h"

namespace canela::passes {

using namespace ir;
using enum OpKind;

namespace {

class RewritingCopier : public GraphCopier {
 public:
  RewritingCopier(Graph& target, Liveness live, const RewriteRule& rule)
      : GraphCopier(target, std::move(live)), rewriter_(target), rule_(rule) {}

 private:
  Values emit(const Node& source, Operation copy) override {
    if (!source.info().is_primitive) internal_error("cannot rewrite {}", source.info().name);
    if (source.kind == prim_observe) return GraphCopier::emit(source, std::move(copy));
    return {rule_(rewriter_, source, std::move(copy))};
  }

  Rewriter rewriter_;
  const RewriteRule& rule_;
};

}  // namespace

std::shared_ptr<Graph> rewrite(const Graph& graph, Liveness live, const RewriteRule& rule) {
  Graph draft(graph.shapes());
  RewritingCopier(draft, std::move(live), rule).copy_graph(graph);
  // The plain copy drops what the rewrites left unused.
  auto result = std::make_shared<Graph>(draft.shapes());
  GraphCopier(*result, Liveness(draft, draft.results())).copy_graph(draft);
  return result;
}

Value Rewriter::add(Operation operation) {
  if (const Value existing = table_.find(operation)) return existing;
  const Node& node = graph_.add(std::move(operation));
  Value value = fold_constants(*this, node);
  if (!value) value = apply_algebra(*this, node);
  // Sizes that are equal but spelled differently do not swap: only a literal 1 broadcasts.
  if (!value || value.type() != node.result().type()) value = node.result();
  table_.insert(node, value);
  return value;
}

Value Rewriter::add_as_is(Operation operation) {
  if (const Value existing = table_.find(operation)) return existing;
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

Value Rewriter::part_at(Value concat, const Dim& offset) {
  std::unordered_map<Dim, Value>& parts = parts_[concat];
  if (parts.empty()) {
    const prim::ConcatOp op{*concat.node()};
    Dim start;
    for (const Value part : op.xs()) {
      parts.emplace(start, part);
      start = start + part.size(op.axis());
    }
  }
  const auto found = parts.find(offset);
  return found == parts.end() ? Value() : found->second;
}

}  // namespace canela::passes
