#include "passes/passes.h"

#include <utility>

#include "ir/reduction.h"
#include "passes/simplify/rewriter.h"

namespace canela::passes {
namespace {

using namespace ir;
using enum OpKind;

// Merging with a reduction that is also used elsewhere would read its operand twice.
bool is_only_reader(const Liveness& live, const Node& reduction) {
  Value x = reduction.operands[0][0];
  while (live.uses.at(x) == 1 && (x.is(prim_reshape) || x.is(prim_cast))) {
    x = x.node()->operands[0][0];
  }
  return live.uses.at(x) == 1;
}

}  // namespace

std::shared_ptr<Graph> simplify(const Graph& primitives) {
  const Liveness live(primitives, primitives.results());
  return rewrite(primitives, live, [&](Rewriter& rewriter, const Node& source, Operation copy) {
    if (combiner_of(source.kind) && source.kind != prim_contract && is_only_reader(live, source)) {
      if (const Value merged = merge_reductions(rewriter, copy, source.result().type())) {
        return merged;
      }
    }
    return rewriter.add(std::move(copy));
  });
}

}  // namespace canela::passes
