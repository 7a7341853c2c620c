#pragma once

#include <cstddef>
#include <vector>

#include "ir/graph.h"

namespace canela::frontend {

/// A program's mutable tensors, each with the SSA value that it holds now.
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

  /// From now on the two may be one tensor, as a branch's result may be either of its yields.
  void share(Id a, Id b);

  bool has(Id id) const { return id < variables_.size(); }
  bool are_aliases(Id a, Id b) const { return variables_[a].owner == variables_[b].owner; }
  /// False once it is overwritten, be it through another tensor.
  bool holds(Id id, ir::Value value) const;
  /// Those of an earlier state that hold another value now.
  std::vector<Id> changed_since(const Variables& before) const;
  /// Those of an earlier state that may share memory with `id`.
  std::vector<Id> aliases_among(const Variables& before, Id id) const;

 private:
  struct Variable {
    ir::Value value;
    /// The variable that owns the memory.
    Id owner;
    /// The owner's `version` when `value` was right.
    std::size_t seen = 0;
    // Of an owner.
    std::size_t version = 0;
    ir::Origin last_writer = {};
    bool is_constant = false;
  };

  std::vector<Variable> variables_;
};

}  // namespace canela::frontend
