// Dinic's algorithm, with no recursion: a path may be as long as the program.
#include "passes/partition/min_cut.h"

#include <algorithm>

#include "ir/interrupt.h"

namespace canela::passes {

void FlowNetwork::connect(std::size_t from, std::size_t to, double capacity) {
  outgoing_[from].push_back(edges_.size());
  edges_.push_back({to, capacity});
  outgoing_[to].push_back(edges_.size());
  edges_.push_back({from, 0});
}

std::vector<bool> FlowNetwork::sink_side(std::size_t source, std::size_t sink) {
  std::vector<int> distances = distances_from(source);
  for (; distances[sink] >= 0; distances = distances_from(source)) {
    check_interrupt();
    push_blocking_flow(source, sink, distances);
  }
  std::vector<bool> side;
  side.reserve(distances.size());
  for (const int distance : distances) side.push_back(distance < 0);
  return side;
}

// Dinic's level graph: breadth-first distances in the residual network, or -1 if unreachable.
std::vector<int> FlowNetwork::distances_from(std::size_t source) const {
  std::vector<int> distances(outgoing_.size(), -1);
  distances[source] = 0;
  std::vector<std::size_t> queue{source};
  for (std::size_t next = 0; next < queue.size(); ++next) {
    const std::size_t vertex = queue[next];
    for (const std::size_t id : outgoing_[vertex]) {
      const Edge& edge = edges_[id];
      if (edge.residual <= 0 || distances[edge.to] >= 0) continue;
      distances[edge.to] = distances[vertex] + 1;
      queue.push_back(edge.to);
    }
  }
  return distances;
}

void FlowNetwork::push_blocking_flow(std::size_t source, std::size_t sink,
                                     std::vector<int> distances) {
  std::vector<std::size_t> tried(outgoing_.size());
  std::vector<std::size_t> path;
  while (distances[source] == 0) {
    const std::size_t vertex = path.empty() ? source : edges_[path.back()].to;
    if (vertex == sink) {
      const auto residual_of = [&](std::size_t id) { return edges_[id].residual; };
      const auto narrowest = std::ranges::min_element(path, {}, residual_of);
      const double flow = residual_of(*narrowest);
      for (const std::size_t id : path) {
        edges_[id].residual -= flow;
        edges_[id ^ 1].residual += flow;
      }
      path.erase(narrowest, path.end());
    } else if (tried[vertex] == outgoing_[vertex].size()) {
      distances[vertex] = -1;  // A dead end.
      if (!path.empty()) path.pop_back();
    } else if (const std::size_t id = outgoing_[vertex][tried[vertex]];
               edges_[id].residual > 0 && distances[edges_[id].to] == distances[vertex] + 1) {
      path.push_back(id);
    } else {
      ++tried[vertex];
    }
  }
}

}  // namespace canela::passes
