#include "ir/liveness.h"

#include <algorithm>

namespace canela::ir {
namespace {

void use(Liveness& live, const Values& values) {
  for (const Value value : values) ++live.uses[value];
}

void mark(Liveness& live, const Region& region, const std::unordered_set<Value>& given) {
  const auto is_needed = [&](Value value) {
    return live.uses.contains(value) && !given.contains(value);
  };
  for (std::size_t i = region.nodes.size(); i-- > 0;) {
    const Node* node = region.nodes[i];
    if (node->kind != OpKind::prim_observe && std::ranges::none_of(node->all_results(), is_needed))
      continue;
    live.nodes.insert(node);
    use(live, node->all_operands());
    for (const Region& inner : node->regions) {
      use(live, inner.yields);
      mark(live, inner, given);
    }
  }
}

}  // namespace

Liveness::Liveness(const Graph& graph, const Values& roots, const Values& given) {
  use(*this, roots);
  mark(*this, graph.body(), {given.begin(), given.end()});
}

}  // namespace canela::ir
