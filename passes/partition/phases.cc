#include "passes/partition/phases.h"

#include <algorithm>
#include <ranges>

#include "ir/graph_copier.h"
#include "ir/schema.h"

namespace canela::passes {
namespace {

using namespace ir;
using enum OpKind;

// Whether each phase that needs this op gets a copy. These ops are free, and storing them is not.
bool is_repeated(const Node& node) {
  return node.operands.empty() || is_view_primitive(node) || node.kind == prim_observe;
}

std::size_t level_of(const Node& node) {
  Shape dims = node.result().shape();
  std::ranges::move(sizes_named_by(node), std::back_inserter(dims));
  std::size_t level = 0;
  for (const Dim& dim : dims) level = std::max(level, node.result().graph().shapes().level_of(dim));
  return level;
}

// For each phase but the last, the values that it observes, in program order.
std::vector<Values> observed_by_phase(const Graph& graph) {
  std::vector<Values> observed;
  std::vector<std::size_t> earliest(graph.value_count());
  std::vector<std::size_t> phase_of_level{0};
  for (const Node* node : graph.nodes()) {
    std::size_t& phase = earliest[node->result().id()];
    phase = phase_of_level[level_of(*node)];
    for (const Value operand : node->all_operands())
      phase = std::max(phase, earliest[operand.id()]);
    if (node->kind != prim_observe) continue;
    phase_of_level.push_back(std::max(phase_of_level.back(), phase + 1));
    observed.resize(phase_of_level.back());
    observed.back().push_back(node->operands[0][0]);
  }
  return observed;
}

class PhaseCopier : public GraphCopier {
 public:
  using GraphCopier::GraphCopier;

 private:
  Values emit(const Node& source, Operation copy) override {
    return source.kind == prim_observe ? copy.operands[0]
                                       : GraphCopier::emit(source, std::move(copy));
  }
};

struct Part {
  /// Only `live.nodes` is filled in.
  Liveness live = {};
  Values takes = {};
  Values gives = {};
};

// Each op goes to the first phase that wants it.
std::vector<Part> parts_of(const std::vector<Values>& roots) {
  std::vector<Part> parts(roots.size());
  std::unordered_map<Value, std::size_t> homes;
  std::unordered_set<Value> given;
  for (std::size_t phase = 0; phase < parts.size(); ++phase) {
    std::unordered_set<Value> seen;
    for (Values pending = roots[phase]; !pending.empty();) {
      const Value value = pending.back();
      pending.pop_back();
      if (value.node() == nullptr || !seen.insert(value).second) continue;
      const std::size_t home =
          is_repeated(*value.node()) ? phase : homes.emplace(value, phase).first->second;
      if (home == phase) {
        parts[phase].live.nodes.insert(value.node());
        std::ranges::copy(value.node()->all_operands(), std::back_inserter(pending));
      } else {
        parts[phase].takes.push_back(value);
        if (given.insert(value).second) parts[home].gives.push_back(value);
      }
    }
  }
  return parts;
}

std::shared_ptr<Graph> graph_of(const Graph& whole, Part& part, const Values& roots, bool is_last) {
  ShapeEnv shapes = whole.shapes();
  for (const Value value : part.takes) shapes.add_bound_input(value.type());
  auto graph = std::make_shared<Graph>(std::move(shapes));
  PhaseCopier copier(*graph, std::move(part.live));
  copier.bind(part.takes,
              {graph->inputs().begin() + std::ssize(whole.inputs()), graph->inputs().end()});
  if (is_last) {
    copier.copy_graph(whole);
    return graph;
  }
  copier.bind(whole.inputs(), graph->inputs());
  copier.copy_nodes(whole.body());
  Values outputs = part.gives;
  outputs.insert(outputs.end(), roots.begin(), roots.end());
  graph->set_outputs(copier.copies_of(outputs));
  return graph;
}

}  // namespace

std::vector<Phase> cut_into_phases(const std::shared_ptr<const Graph>& graph) {
  if (std::ranges::count(graph->nodes(), prim_observe, &Node::kind) == 0) return {{graph}};
  std::vector<Values> roots = observed_by_phase(*graph);
  roots.push_back(graph->results());
  std::vector<Part> parts = parts_of(roots);

  std::vector<Phase> phases;
  std::unordered_map<Value, std::size_t> positions;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const bool is_last = i + 1 == parts.size();
    Phase& phase = phases.emplace_back(Phase{graph_of(*graph, parts[i], roots[i], is_last)});
    if (!is_last) phase.observations = roots[i].size();
    for (const Value value : parts[i].takes) phase.takes.push_back(positions.at(value));
    for (const Value value : parts[i].gives) positions.emplace(value, positions.size());
  }
  std::unordered_set<std::size_t> wanted_later;
  for (Phase& phase : std::views::reverse(phases)) {
    for (const std::size_t position : phase.takes) {
      if (wanted_later.insert(position).second) phase.drops.push_back(position);
    }
  }
  return phases;
}

}  // namespace canela::passes
