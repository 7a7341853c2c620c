// Each op becomes "transpose, work in the chosen order, transpose back". Where a consumer works in
// its producer's order, the two transpositions between them cancel as they are built.
#include "passes/passes.h"

#include <algorithm>

#include "ir/prim.gen.h"
#include "ir/reduction.h"
#include "passes/layout/layout_choice.h"
#include "passes/simplify/rewriter.h"

namespace canela::passes {
namespace {

using namespace ir;
using enum OpKind;

Ints places_of(const Ints& axes, const Order& order) {
  Ints places = permuted(inverse(order), axes);
  std::ranges::sort(places);
  return places;
}

Value transposed(Rewriter& rewriter, Value x, Order perm) {
  if (x.is(prim_transpose)) {
    const prim::TransposeOp inner{*x.node()};
    perm = permuted(inner.perm(), perm);
    x = inner.x();
  }
  if (std::ranges::is_sorted(perm)) return x;
  const Shape shape = x.shape();
  if (x.is(prim_broadcast)) {
    const prim::BroadcastOp broadcast{*x.node()};
    return rewriter.add({prim_broadcast,
                         {{transposed(rewriter, broadcast.x(), perm)}},
                         {permuted(shape, perm), places_of(broadcast.open_axes(), perm)}});
  }
  if (std::ranges::is_sorted(long_axes(perm, shape))) {
    return rewriter.add({prim_reshape, {{x}}, {permuted(shape, perm)}});
  }
  return rewriter.add({prim_transpose, {{x}}, {perm}});
}

std::vector<Attribute> window_attributes(prim::WindowOp window, const Layout& layout) {
  const std::int64_t rank = std::ssize(layout.operand);
  Order slid(layout.result.begin() + rank, layout.result.end());
  for (std::int64_t& axis : slid) axis -= rank;
  return {places_of(window.axes(), layout.operand),
          permuted(window.starts(), slid),
          permuted(window.steps(), slid),
          permuted(window.counts(), slid),
          permuted(window.dilations(), slid),
          permuted(window.sizes(), slid),
          window.fill()};
}

std::vector<Attribute> attributes_in(const Layout& layout, const Operation& operation) {
  const Order& order = layout.result;
  switch (operation.kind) {
    case prim_reshape:
      return {permuted(prim::ReshapeOp{operation}.shape(), order)};
    case prim_slice: {
      const prim::SliceOp slice{operation};
      return {permuted(slice.starts(), order), permuted(slice.steps(), order),
              permuted(slice.shape(), order)};
    }
    case prim_concat:
      return {inverse(order)[prim::ConcatOp{operation}.axis()]};
    case prim_window:
      return window_attributes({operation}, layout);
    default:
      if (!combiner_of(operation.kind)) return operation.attributes;
      return {places_of(std::get<Ints>(operation.attributes[0]), order)};
  }
}

Value add_in(const Layout& layout, Rewriter& rewriter, Operation operation) {
  operation.attributes = attributes_in(layout, operation);
  for (Values& slot : operation.operands) {
    for (Value& operand : slot) operand = transposed(rewriter, operand, layout.of_operand(operand));
  }
  if (operation.kind == prim_gather) {
    operation.operands[1] = permuted(operation.operands[1], layout.operand);
  }
  return transposed(rewriter, rewriter.add(std::move(operation)), inverse(layout.result));
}

}  // namespace

std::shared_ptr<Graph> assign_layouts(std::shared_ptr<Graph> graph) {
  if (std::ranges::count(graph->nodes(), prim_contract, &Node::kind) == 0) return graph;
  const auto layouts = choose_layouts(*graph);
  const auto rule = [&](Rewriter& rewriter, const Node& source, Operation copy) {
    if (source.kind == prim_transpose) {
      return transposed(rewriter, copy.operands[0][0], prim::TransposeOp{copy}.perm());
    }
    // A broadcast is rebuilt in whichever order is asked of it.
    const auto layout = layouts.find(&source);
    if (layout == layouts.end() || source.kind == prim_broadcast) {
      return rewriter.add(std::move(copy));
    }
    return add_in(layout->second, rewriter, std::move(copy));
  };
  return rewrite(*graph, Liveness(*graph, graph->results()), rule);
}

}  // namespace canela::passes
