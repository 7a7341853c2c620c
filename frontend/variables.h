#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"

namespace canela::frontend {

/// A program's mutable tensors, each with its current SSA value.
///
/// Whether a view really shares memory depends on strides that only a call knows, so a write that
/// could be seen through another tensor is refused as Unsupported.
class Variables {
 public:
  using Id = std::size_t;

  Id add(ir::Value value);
  /// A weight, which no op may overwrite.
  Id add_constant(ir::Value value);
  Id add_view(ir::Value value, Id base);
  /// A result that Paddle has and Canela does not compute.
  Id add_missing(ir::Origin producer);

  ir::Value read(Id id) const;
  void overwrite(Id id, ir::Value value, const ir::Origin& writer);
  /// For an in-place view op, which changes the shape and no element.
  void reinterpret(Id id, ir::Value value);

  /// Records that `a` and `b` may alias, as a branch's result may be either of its yields.
  void share(Id a, Id b);

  bool has(Id id) const { return id < variables_.size(); }
  bool are_aliases(Id a, Id b) const { return variables_[a].owner == variables_[b].owner; }
  /// Whether `id` still holds `value`. A write through an alias counts as a change.
  bool holds(Id id, ir::Value value) const;
  /// The variables of the earlier state `before` whose value has changed since.
  std::vector<Id> changed_since(const Variables& before) const;
  /// The variables of the earlier state `before` that may share memory with `id`.
  std::vector<Id> aliases_among(const Variables& before, Id id) const;

 private:
  struct Variable {
    ir::Value value;
    /// The variable that owns the memory.
    Id owner;
    /// The owner's `version` when `value` was set. If the two differ, `value` is stale.
    std::size_t seen = 0;
    // An owner's count of writes. The fields from here on matter only in an owner.
    std::size_t version = 0;
    ir::Origin last_writer = {};
    bool is_constant = false;
  };

  std::vector<Variable> variables_;
};

}  // namespace canela::frontend
