#pragma once

#include <cstddef>
#include <unordered_map>

#include "ir/graph.h"

namespace canela::passes {

/// Hash-consing, for common subexpression elimination. Ops match if their kind, operands and the
/// bits of their attributes do. Large constants match only if they share memory.
class ValueTable {
 public:
  /// The value of an equal op that was inserted earlier, or null.
  ir::Value find(const ir::Operation& operation) const;
  /// Keeps a reference to `node`.
  void insert(const ir::Node& node, ir::Value value);

 private:
  struct Hash {
    std::size_t operator()(const ir::Operation* operation) const;
  };
  struct Equal {
    bool operator()(const ir::Operation* a, const ir::Operation* b) const;
  };

  std::unordered_map<const ir::Operation*, ir::Value, Hash, Equal> values_;
};

}  // namespace canela::passes
