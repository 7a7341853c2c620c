#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <unordered_map>

#include "ir/graph.h"
#include "ir/liveness.h"
#include "passes/simplify/value_table.h"

namespace canela::passes {

/// Adds primitives to a graph in their simplest form. It leaves dead nodes behind.
///
/// Every operand is already in that form, so a rule looks back one or two nodes and no further.
class Rewriter {
 public:
  explicit Rewriter(ir::Graph& graph) : graph_(graph) {}

  /// Returns a value equal to the primitive's result: an existing one, a simpler one, or a new
  /// node.
  ir::Value add(ir::Operation operation);

  /// The constant that every element of `value` equals, if there is one.
  std::optional<ir::Scalar> splat_of(ir::Value value) const;
  /// A `prim.scalar`, reshaped and broadcast as `type` needs.
  ir::Value splat(ir::Scalar scalar, const ir::Type& type);
  /// The operand of a concat that starts at `offset` along its axis, or null.
  ir::Value part_at(ir::Value concat, const ir::Dim& offset);

 private:
  ir::Value add_as_is(ir::Operation operation);

  ir::Graph& graph_;
  ValueTable table_;
  std::unordered_map<ir::Value, ir::Scalar> splats_;
  // The operands of each sliced concat, by offset. A search for each slice would be quadratic.
  std::unordered_map<ir::Value, std::unordered_map<ir::Dim, ir::Value>> parts_;
};

/// Returns the value that replaces `source`. The operands of `copy` belong to the new graph.
using RewriteRule = std::function<ir::Value(Rewriter&, const ir::Node& source, ir::Operation copy)>;

/// Rebuilds the live part of a graph of primitives, with no dead nodes.
std::shared_ptr<ir::Graph> rewrite(const ir::Graph& graph, ir::Liveness live,
                                   const RewriteRule& rule);

/// Vectors up to this long are folded at compile time. That is enough for a large vocabulary.
inline constexpr std::int64_t kMaxChannels = 1 << 18;

// The rules. Each gives a simpler value equal to the node's result, or null.
ir::Value fold_constants(Rewriter& rewriter, const ir::Node& node);
ir::Value apply_algebra(Rewriter& rewriter, const ir::Node& node);

/// Merges `outer` with a reduction of the same kind that feeds it, or returns null. The caller
/// judges whether merging pays.
ir::Value merge_reductions(Rewriter& rewriter, const ir::Operation& outer, const ir::Type& type);

}  // namespace canela::passes
