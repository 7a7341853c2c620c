#include "passes/partition/split.h"

#include <algorithm>
#include <unordered_set>

#include "ir/graph_copier.h"
#include "passes/simplify/rewriter.h"

namespace canela::passes {
namespace {

using namespace ir;

struct BackwardPart {
  std::vector<const Node*> nodes;
  /// The saved values that `nodes` actually read.
  Values takes;
};

// Orders the backward pass. Values are recomputed just before their first use, so few are live.
BackwardPart backward_part(const Joint& joint, const Values& saved) {
  const std::vector<bool> is_backward = joint.follows_cotangents();
  const std::unordered_set<Value> is_saved(saved.begin(), saved.end());
  Values roots;
  for (const Node* node : joint.graph.nodes()) {
    if (is_backward[node->result().id()]) roots.push_back(node->result());
  }
  std::ranges::copy(joint.gradients(), std::back_inserter(roots));

  BackwardPart part;
  std::vector<bool> is_ready(joint.graph.value_count());
  for (Values pending(roots.rbegin(), roots.rend()); !pending.empty();) {
    const Value value = pending.back();
    const bool is_computed = value.node() != nullptr && !is_saved.contains(value);
    Values missing = is_computed && !is_ready[value.id()] ? value.node()->all_operands() : Values();
    std::erase_if(missing, [&](Value operand) { return is_ready[operand.id()]; });
    pending.insert(pending.end(), missing.rbegin(), missing.rend());
    if (!missing.empty()) continue;
    pending.pop_back();
    if (is_ready[value.id()]) continue;
    is_ready[value.id()] = true;
    if (is_computed) part.nodes.push_back(value.node());
    if (is_saved.contains(value)) part.takes.push_back(value);
  }
  return part;
}

// Orders the forward pass. A node that only the backward pass needs comes right after its operands,
// which can then be freed.
std::vector<const Node*> forward_order(const Joint& joint) {
  const Liveness own(joint.graph, joint.forward_results());
  std::vector<std::size_t> turns(joint.graph.value_count());
  std::size_t last_observation = 0;
  for (const Node* node : joint.graph.nodes()) {
    const std::size_t id = node->result().id();
    if (node->kind == OpKind::prim_observe) last_observation = id;
    turns[id] = own.nodes.contains(node) ? id : last_observation;
    for (const Value x : node->all_operands()) turns[id] = std::max(turns[id], turns[x.id()]);
  }
  std::vector<const Node*> nodes = joint.graph.nodes();
  std::ranges::sort(nodes, {}, [&](const Node* node) {
    return std::pair(turns[node->result().id()], node->result().id());
  });
  return nodes;
}

std::shared_ptr<Graph> forward_graph(const Joint& joint, const Values& outputs) {
  ShapeEnv shapes = joint.graph.shapes();
  shapes.keep_inputs(joint.inputs);
  auto graph = std::make_shared<Graph>(std::move(shapes));
  Values roots = joint.forward_results();
  roots.insert(roots.end(), outputs.begin(), outputs.end());
  GraphCopier copier(*graph, Liveness(joint.graph, roots));
  copier.bind({joint.graph.inputs().begin(), joint.graph.inputs().begin() + joint.inputs},
              graph->inputs());
  copier.copy_nodes({{}, forward_order(joint), {}});
  graph->set_outputs(copier.copies_of(outputs));
  for (const Write& write : joint.graph.writes()) {
    graph->add_write({write.input, copier.copies_of({write.value}).front()});
  }
  return graph;
}

}  // namespace

Split split_joint(const Joint& joint) {
  const Graph& whole = joint.graph;
  const BackwardPart part = backward_part(joint, choose_saved(joint));
  Split split{nullptr, std::make_shared<Graph>(whole.shapes()), {}, {}};
  GraphCopier copier(*split.backward);
  Values outputs(whole.outputs().begin(), whole.outputs().begin() + joint.outputs());
  for (const Value value : part.takes) {
    // An input that is overwritten is saved as an output, which is a copy of its old state.
    const auto input = value.input_position();
    if (input && std::ranges::count(whole.writes(), *input, &Write::input) == 0) {
      split.saved_inputs.push_back(*input);
      continue;
    }
    const std::size_t position =
        std::ranges::find(outputs, value, behind_reshapes) - outputs.begin();
    if (position == outputs.size()) outputs.push_back(value);
    split.saved_outputs.push_back(position);
    copier.bind({value}, {split.backward->add_bound_input(value.type())});
  }
  std::ranges::sort(split.saved_inputs);
  copier.bind(whole.inputs(), split.backward->inputs());
  copier.copy_nodes({{}, part.nodes, {}});
  split.backward->set_outputs(copier.copies_of(joint.gradients()));
  split.forward = forward_graph(joint, outputs);
  return split;
}

// A value that depends on cotangents is linear in them, so it is zero if all of them are absent.
// Computing it from zeros instead could give NaN, as in 0 * inf.
std::shared_ptr<Graph> restrict_backward(const Graph& backward, std::size_t first_cotangent,
                                         const std::vector<bool>& given,
                                         const std::vector<bool>& wanted) {
  constexpr int kFromGiven = 1;
  constexpr int kFromAbsent = 2;
  std::vector<int> origins(backward.value_count());
  for (std::size_t i = 0; i < given.size(); ++i) {
    origins[backward.inputs()[first_cotangent + i].id()] = given[i] ? kFromGiven : kFromAbsent;
  }
  for (const Node* node : backward.nodes()) {
    for (const Value x : node->all_operands()) origins[node->result().id()] |= origins[x.id()];
  }
  Values gradients;
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) gradients.push_back(backward.outputs()[i]);
  }
  Values zeros;
  const Liveness all(backward, gradients);
  for (const auto& [value, count] : all.uses) {
    if (origins[value.id()] == kFromAbsent) zeros.push_back(value);
  }
  const Liveness live(backward, gradients, zeros);
  std::erase_if(zeros, [&](Value value) { return !live.uses.contains(value); });
  std::ranges::sort(zeros, {}, &Value::id);

  auto graph = std::make_shared<Graph>(backward.shapes());
  Rewriter rewriter(*graph);
  GraphCopier copier(*graph, live);
  for (const Value value : zeros) copier.bind({value}, {rewriter.splat(0.0, value.type())});
  copier.bind(backward.inputs(), graph->inputs());
  copier.copy_nodes(backward.body());
  graph->set_outputs(copier.copies_of(gradients));
  return graph;
}

}  // namespace canela::passes
