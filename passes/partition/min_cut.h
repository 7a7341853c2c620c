#pragma once

#include <cstddef>
#include <limits>
#include <vector>

namespace canela::passes {

/// A directed graph with a capacity on each edge.
class FlowNetwork {
 public:
  static constexpr double kUnlimited = std::numeric_limits<double>::infinity();

  explicit FlowNetwork(std::size_t vertices) : outgoing_(vertices) {}

  void connect(std::size_t from, std::size_t to, double capacity);
  /// For each vertex, whether it is on the sink's side of a minimum cut. That side is the largest
  /// of any such cut. Some cut must be finite.
  std::vector<bool> sink_side(std::size_t source, std::size_t sink);

 private:
  struct Edge {
    std::size_t to;
    double residual;
  };

  std::vector<int> distances_from(std::size_t source) const;
  void push_blocking_flow(std::size_t source, std::size_t sink, std::vector<int> distances);

  std::vector<Edge> edges_;  // Edge i ^ 1 is the reverse of edge i.
  std::vector<std::vector<std::size_t>> outgoing_;
};

}  // namespace canela::passes
