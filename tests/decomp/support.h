#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "decomp/decompose.h"
#include "ir/interpreter/interpreter.h"
#include "ir/liveness.h"
#include "tests/ir/support.h"

namespace canela::test {

inline std::shared_ptr<ir::Graph> lower(const std::string& text, ir::Assumptions assumptions = {}) {
  auto graph = decomp::decompose(*parse(text), std::move(assumptions));
  ir::verify(*graph);
  return graph;
}

inline std::string complaint(const std::string& text) {
  return error_of([&] { lower(text); });
}

inline std::string output_type(const ir::Graph& graph) { return graph.outputs()[0].type().str(); }

inline Tensor run(const ir::Graph& graph, const std::vector<Tensor>& inputs) {
  return ir::interpret(graph, inputs).at(0);
}

inline std::ptrdiff_t guards(const ir::Graph& graph) {
  return std::ranges::count(graph.signature().clauses, true, &ir::Signature::Clause::is_guard);
}

/// How many nodes of a kind the results depend on.
inline std::ptrdiff_t count_live(const ir::Graph& graph, ir::OpKind kind) {
  return std::ranges::count(ir::Liveness(graph, graph.results()).nodes, kind, &ir::Node::kind);
}

}  // namespace canela::test
