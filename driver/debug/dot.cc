#include "driver/debug/explain.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "ir/text/lexer.h"

namespace canela::driver {
namespace {

// An op is its position in the user's program, and input i is -2 - i.
using OpSet = std::set<int>;

class PhasePicture {
 public:
  PhasePicture(const fusion::KernelProgram& program, std::size_t first_kernel)
      : program_(program), first_(first_kernel) {
    for (std::size_t kernel = 0; kernel < program.kernels.size(); ++kernel) {
      for (const ir::Origin& origin : program.kernels[kernel].origins)
        kernels_of_[origin.position].insert(kernel);
    }
    find_sources();
  }

  std::string draw() const {
    std::string text;
    for (const ir::Value input : program_.graph->inputs()) {
      const std::size_t i = *input.input_position();
      const auto& [name, type] = program_.graph->signature().inputs[i];
      text += fmt::format("  in{}_{} [shape=ellipse, label={}];\n", first_, i,
                          ir::quote(name + " " + type.str()));
    }
    for (std::size_t kernel = 0; kernel < program_.kernels.size(); ++kernel) text += draw(kernel);
    return text;
  }

 private:
  // Looks through the ops that no kernel computes, such as reshapes.
  void find_sources() {
    std::unordered_map<ir::Value, OpSet> nearest;
    for (const ir::Value input : program_.graph->inputs())
      nearest[input] = {-2 - static_cast<int>(*input.input_position())};
    for (const ir::Node* node : program_.graph->nodes()) {
      OpSet before;
      for (const ir::Value operand : node->all_operands())
        before.insert(nearest[operand].begin(), nearest[operand].end());
      if (const int op = node->origin.position; kernels_of_.contains(op) && !before.empty()) {
        sources_[op].merge(before);
        sources_[op].erase(op);
        before = {op};
      }
      for (const ir::Value result : node->all_results()) nearest[result] = before;
    }
  }

  std::string node_name(std::size_t kernel, int op) const {
    return fmt::format("\"k{}_{}\"", first_ + kernel, op);
  }

  // The node of `op` in the kernel `reader`, or else in the latest kernel before that.
  std::string source_name(std::size_t reader, int op) const {
    if (op < -1) return fmt::format("in{}_{}", first_, -2 - op);
    const auto& kernels = kernels_of_.at(op);
    const auto later = kernels.upper_bound(reader);
    return node_name(later == kernels.begin() ? *later : *std::prev(later), op);
  }

  std::string anchor(std::size_t kernel) const {
    const auto& origins = program_.kernels[kernel].origins;
    return node_name(kernel, origins.empty() ? -1 : origins.back().position);
  }

  std::string draw(std::size_t kernel) const {
    const fusion::Kernel& drawn = program_.kernels[kernel];
    std::string text =
        fmt::format("  subgraph cluster{0} {{\n    label=\"kernel {0}\";\n", first_ + kernel);
    std::string edges;
    if (drawn.origins.empty()) text += fmt::format("    {} [label=copy];\n", anchor(kernel));
    for (const auto& [name, op] : drawn.origins) {
      text += fmt::format("    {} [label={}];\n", node_name(kernel, op), ir::quote(name));
      if (!sources_.contains(op)) continue;
      for (const int source : sources_.at(op))
        edges += fmt::format("  {} -> {};\n", source_name(kernel, source), node_name(kernel, op));
    }
    for (const auto& [other, reason] : drawn.refusals) {
      edges += fmt::format(
          "  {} -> {} [ltail=cluster{}, lhead=cluster{}, style=dashed, arrowhead=none, "
          "color=firebrick, fontcolor=firebrick, label={}];\n",
          anchor(other), anchor(kernel), first_ + other, first_ + kernel, ir::quote(reason));
    }
    return text + "  }\n" + edges;
  }

  const fusion::KernelProgram& program_;
  std::size_t first_;
  std::map<int, std::set<std::size_t>> kernels_of_;
  std::map<int, OpSet> sources_;
};

}  // namespace

std::string to_dot(const std::vector<std::shared_ptr<const Variant>>& variants) {
  std::string text =
      "digraph {\n  compound=true;\n"
      "  graph [style=\"rounded,filled\", fillcolor=linen, labeljust=l, fontname=sans];\n"
      "  node [shape=box, style=filled, fillcolor=white, fontname=sans];\n"
      "  edge [fontsize=9, fontname=sans];\n";
  std::size_t first = 0;
  for (const auto& variant : variants) {
    for (const CompiledPhase& phase : variant->phases) {
      if (!phase.kernels->kernels.empty()) text += PhasePicture(*phase.kernels, first).draw();
      first += phase.kernels->kernels.size();
    }
  }
  return text + "}\n";
}

}  // namespace canela::driver
