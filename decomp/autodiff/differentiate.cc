#include "decomp/autodiff/differentiate.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <unordered_set>
#include <utility>

#include "decomp/autodiff/primitive_gradients.h"
#include "decomp/autodiff/pullback.h"
#include "ir/shapes/estimate.h"

namespace canela::decomp {
namespace {

// The values that a node's cotangent goes on to.
Values gradient_sources(const ir::Node& node) {
  if (!is_float(node.result().dtype())) return {};
  const ir::Pullbacks* own = node.result().graph().pullbacks_of(node.result());
  if (own == nullptr) return node.all_operands();
  Values sources;
  sources.reserve(own->size());
  for (const ir::Pullback& pullback : *own) sources.push_back(pullback.operand);
  return sources;
}

// The cotangent of a slice that takes a contiguous range of one axis, and all of the others.
struct SlicePart {
  std::size_t axis;
  Dim start;
  Value cotangent;

  Dim end() const { return start + cotangent.size(axis); }
};

std::optional<SlicePart> as_slice_part(const ir::Node& node, Value cotangent) {
  if (node.kind != ir::OpKind::prim_slice) return std::nullopt;
  const prim::SliceOp slice{node};
  const ir::ShapeEnv& env = shapes(cotangent);
  std::optional<SlicePart> part;
  for (std::size_t axis = 0; axis < cotangent.rank(); ++axis) {
    if (slice.steps()[axis] != 1) return std::nullopt;
    const Dim start = env.resolve(slice.starts()[axis]);
    if (start == 0 && cotangent.size(axis) == slice.x().size(axis)) continue;
    if (part) return std::nullopt;
    part = {axis, start, cotangent};
  }
  const bool is_inside = part && env.known_at_least(part->start, 0) &&
                         env.known_at_least(slice.x().size(part->axis), part->end());
  return is_inside ? part : std::nullopt;
}

// Accumulates the cotangents from the consumers of one value. Half types add up in float32.
class CotangentSum {
 public:
  void add(Value term) { total_ = total_ ? widen(total_) + widen(term) : term; }
  void add(SlicePart part) { parts_.push_back(std::move(part)); }

  // Gathers that read the same way share a scatter, since each takes a pass over all of the value.
  void add(GatherPart part) {
    const auto alike = std::ranges::find_if(gathers_, [&](const std::vector<GatherPart>& group) {
      return group.front().order == part.order && group.front().rows == part.rows;
    });
    (alike == gathers_.end() ? gathers_.emplace_back() : *alike).push_back(std::move(part));
  }

  // The total cotangent of the value `of`. Null stands for zeros.
  Value finish(Value of) {
    std::ranges::sort(parts_, {},
                      [&](const SlicePart& part) { return ir::estimate(part.start, &shapes(of)); });
    while (!parts_.empty()) add(join_disjoint_parts(of));
    for (const auto& group : std::exchange(gathers_, {})) add(scattered_back(of, group));
    return total_ ? as(total_, of.dtype()) : total_;
  }

 private:
  // The parts of a split come back as one concat, rather than as a sum of padded tensors.
  Value join_disjoint_parts(Value of) {
    const std::size_t axis = parts_.front().axis;
    Values operands;
    Dim end;
    const auto pad_to = [&](const Dim& start) {
      operands.push_back(
          filled(of.graph(), with_size(of.shape(), axis, start - end), 0.0, of.dtype()));
    };
    std::vector<SlicePart> rest;
    for (SlicePart& part : parts_) {
      if (part.axis != axis || !shapes(of).known_at_least(part.start, end)) {
        rest.push_back(std::move(part));
        continue;
      }
      pad_to(part.start);
      operands.push_back(part.cotangent);
      end = part.end();
    }
    pad_to(of.size(axis));
    parts_ = std::move(rest);
    return joined(operands, axis);
  }

  Value total_;
  std::vector<SlicePart> parts_;
  std::vector<std::vector<GatherPart>> gathers_;
};

class ReverseSweep {
 public:
  ReverseSweep(Graph& graph, const Values& targets, const Values& stops)
      : graph_(graph),
        nodes_(graph.nodes()),
        is_active_(graph.value_count()),
        is_end_(graph.value_count()),
        sums_(graph.value_count()) {
    for (const Value stop : stops) is_end_[stop.id()] = true;
    for (const Value target : targets) is_active_[target.id()] = is_float(target.dtype());
    const auto is_active = [&](Value value) { return is_active_[value.id()]; };
    for (const ir::Node* node : nodes_) {
      const std::size_t id = node->result().id();
      is_end_[id] = is_end_[id] || std::ranges::none_of(gradient_sources(*node), is_active);
      if (!is_end_[id]) is_active_[id] = true;
    }
  }

  void seed(Value output, Value cotangent) {
    if (is_active_[output.id()]) sums_[output.id()].add(cotangent);
  }

  void run() {
    for (const ir::Node* node : std::views::reverse(nodes_)) {
      if (is_end_[node->result().id()]) continue;
      const std::string name = node->origin.op + "_grad";
      graph_.set_origin(ir::Origin{name, node->origin.position});
      try {
        if (const Value cotangent = finish(node->result())) pull_back(*node, cotangent);
      } catch (const Unsupported& error) {
        throw Unsupported(fmt::format("{}: {}", node->origin.op, error.what()),
                          node->origin.position);
      }
    }
  }

  Value finish(Value value) { return sums_[value.id()].finish(value); }

 private:
  void pull_back(const ir::Node& node, Value cotangent) {
    const ir::Pullbacks* own = graph_.pullbacks_of(node.result());
    if (own == nullptr && node.kind == ir::OpKind::prim_concat) return share_out({node}, cotangent);
    const Values sources = gradient_sources(node);
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (!is_active_[sources[i].id()]) continue;
      CotangentSum& sum = sums_[sources[i].id()];
      if (auto part = as_slice_part(node, cotangent)) {
        sum.add(*std::move(part));
        continue;
      }
      if (node.kind == ir::OpKind::prim_gather) {
        sum.add(gather_part({node}, cotangent));
        continue;
      }
      const Value term =
          own != nullptr ? (*own)[i].apply(cotangent) : primitive_gradient(node, i, cotangent);
      if (!term) continue;
      const Value summed = summed_to(term, sources[i].shape());
      const DType dtype = sources[i].dtype();
      sum.add(summed.dtype() == dtype ? summed : as(summed, widened(dtype)));
    }
  }

  // Slices the cotangent for all operands at once, since each starts where the one before it ends.
  void share_out(prim::ConcatOp concat, Value cotangent) {
    const std::size_t axis = concat.axis();
    Dim start;
    for (const Value part : concat.xs()) {
      if (is_active_[part.id()])
        sums_[part.id()].add(slice_along(cotangent, axis, start, part.size(axis)));
      start = start + part.size(axis);
    }
  }

  Graph& graph_;
  const std::vector<const ir::Node*> nodes_;  // The forward nodes; the sweep appends more.
  std::vector<bool> is_active_;               // By value id: it depends on a target.
  std::vector<bool> is_end_;                  // By value id: its cotangent goes no further.
  std::vector<CotangentSum> sums_;
};

std::vector<bool> reached_from(Value output, const Values& targets) {
  std::vector<bool> is_seen(output.graph().value_count());
  const std::unordered_set<Value> stops(targets.begin(), targets.end());
  for (Values pending{output}; !pending.empty();) {
    const Value value = pending.back();
    pending.pop_back();
    if (is_seen[value.id()] || !is_float(value.dtype())) continue;
    is_seen[value.id()] = true;
    if (value.node() != nullptr && !stops.contains(value))
      std::ranges::copy(gradient_sources(*value.node()), std::back_inserter(pending));
  }
  std::vector<bool> reached;
  reached.reserve(targets.size());
  for (const Value target : targets) reached.push_back(is_seen[target.id()]);
  return reached;
}

}  // namespace

Values gradients(const Values& outputs, const Values& cotangents, const Values& targets,
                 const Values& stops) {
  if (targets.empty()) return {};
  Graph& graph = targets.front().graph();
  ReverseSweep sweep(graph, targets, stops);
  for (std::size_t i = 0; i < outputs.size(); ++i) sweep.seed(outputs[i], cotangents[i]);
  sweep.run();
  Values results;
  results.reserve(targets.size());
  for (const Value target : targets) {
    const Value gradient = sweep.finish(target);
    results.push_back(gradient ? gradient : filled(graph, target.shape(), 0.0, target.dtype()));
  }
  return results;
}

Reach add_backward(Graph& primitives) {
  const Values targets = primitives.variables();
  Values outputs = primitives.outputs();
  Values cotangents;
  Reach reach;
  for (const Value output : outputs) {
    reach.push_back(reached_from(output, targets));
    cotangents.push_back(primitives.add_bound_input(output.type()));
  }
  std::ranges::copy(gradients(outputs, cotangents, targets, targets), std::back_inserter(outputs));
  primitives.set_outputs(std::move(outputs));
  primitives.set_origin(std::nullopt);
  return reach;
}

}  // namespace canela::decomp
