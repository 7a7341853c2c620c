#include "passes/simplify.h"

#include <utility>

#include "ir/error.h"
#include "ir/graph_copier.h"
#include "passes/rewriter.h"

namespace canela::passes {
namespace {

using namespace ir;
using enum OpKind;

bool is_reduction(OpKind kind) {
  return kind == prim_reduce_sum || kind == prim_reduce_prod || kind == prim_reduce_max ||
         kind == prim_reduce_min;
}

class Simplifier : public GraphCopier {
 public:
  Simplifier(Graph& target, Liveness live)
      : GraphCopier(target, std::move(live)), rewriter_(target) {}

 private:
  Region copy_region(const Region& region) override {
    const std::size_t outer_size = rewriter_.table().size();
    Region copy = GraphCopier::copy_region(region);
    rewriter_.table().shrink_to(outer_size);
    return copy;
  }

  Values emit(const Node& source, Operation copy) override {
    if (!source.info().is_primitive) internal_error("cannot simplify {}", source.info().name);
    if (!source.regions.empty()) return GraphCopier::emit(source, std::move(copy));
    if (is_reduction(source.kind) && is_only_reader(source)) {
      const Type type = copy_type(source.result().type());
      if (const Value merged = merge_reductions(rewriter_, copy, type)) return {merged};
    }
    return {rewriter_.add(std::move(copy))};
  }

  // Merging with a reduction that is also used elsewhere would read its operand twice.
  bool is_only_reader(const Node& reduction) const {
    Value x = reduction.operands[0][0];
    while (liveness().uses.at(x) == 1 && (x.is(prim_reshape) || x.is(prim_cast))) {
      x = x.node()->operands[0][0];
    }
    return liveness().uses.at(x) == 1;
  }

  Rewriter rewriter_;
};

template <class Copier>
std::shared_ptr<Graph> rebuild_live_part(const Graph& source) {
  auto target = std::make_shared<Graph>(source.shapes());
  Copier(*target, Liveness(source, source.results())).copy_graph(source);
  return target;
}

}  // namespace

std::shared_ptr<Graph> simplify(const Graph& primitives) {
  // The plain copy drops what the rewrites left unused.
  return rebuild_live_part<GraphCopier>(*rebuild_live_part<Simplifier>(primitives));
}

}  // namespace canela::passes
