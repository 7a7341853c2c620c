#pragma once

#include <optional>
#include <unordered_map>
#include <utility>

#include "ir/graph.h"
#include "ir/liveness.h"

namespace canela::ir {

/// Copies nodes into another graph, with their origins. A pass overrides `copy_dim` or `emit`.
class GraphCopier {
 public:
  /// With `live`, only the live nodes are copied.
  explicit GraphCopier(Graph& target, std::optional<Liveness> live = {})
      : target_(target), live_(std::move(live)) {}
  virtual ~GraphCopier() = default;

  /// Copies the nodes, outputs and writes of a graph that has the target's inputs.
  void copy_graph(const Graph& source);
  /// Copies the nodes of a region into the target's open one.
  void copy_nodes(const Region& region);

  /// Maps each source value to its copy. A value that is already mapped keeps its first copy.
  void bind(const Values& sources, const Values& copies);
  Values copies_of(const Values& sources) const;

 protected:
  /// Maps a size into the target. By default, applies the equalities that the target knows.
  virtual Dim copy_dim(const Dim& dim) const { return target_.shapes().resolve(dim); }
  /// Adds `copy`, whose operands and regions already belong to the target, and returns its results.
  virtual Values emit(const Node& source, Operation copy);

  Graph& target() const { return target_; }
  Type copy_type(const Type& type) const;

 private:
  Region copy_region(const Region& region);
  Attribute copy_attribute(const Attribute& attribute) const;
  Shape copy_shape(Shape shape) const;

  Graph& target_;
  std::optional<Liveness> live_;
  std::unordered_map<Value, Value> copies_;
};

}  // namespace canela::ir
