#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "frontend/control_flow.h"
#include "frontend/paddle/saved_program.h"

namespace canela::frontend {

/// The operand that a random op has in Canela and not in Paddle.
inline constexpr std::string_view kKeyOperand = "random_key";
/// The name of the last input of a program that draws random numbers.
inline constexpr std::string_view kSeedInput = "random seed";

bool is_random(const ir::OpInfo& info);

/// For a batch norm, whether it overwrites its running statistics. Its name does not tell: Paddle
/// does so in training and only then, with or without the underscore.
std::optional<bool> updates_statistics(const ir::Operation& operation);

/// Throws Unsupported, with all their names, if there are any.
void refuse_missing_ops(const std::set<std::string>& names);

/// Builds the graph of a Paddle program, whatever its format.
class ProgramBuilder {
 public:
  explicit ProgramBuilder(ir::Graph& graph) : graph_(graph) {}

  ir::Graph& graph() { return graph_; }
  Variables& variables() { return variables_; }
  const ir::Origin& origin() const { return origin_; }

  /// The nodes that `read` adds, and its errors, belong to this op of the program.
  void blaming(const ir::Origin& origin, const std::function<void()>& read);

  /// Each unknown size is a symbol of its own.
  ir::Value add_input(const std::string& name, const TensorType& declared);
  ir::Value add_constant(const std::string& name, const TensorType& declared, const Tensor& data);
  /// Follows the inputs of a program that draws random numbers.
  void add_seed();

  /// Attributes that are left out get their defaults, and an op that draws numbers its key.
  const ir::Node& add(ir::Operation operation, std::vector<std::size_t> result_counts = {});
  Ids add_branch(Variables::Id condition, const BlockReader& on_true, const BlockReader& on_false);
  Ids add_loop(Variables::Id condition, const Ids& initial, const BlockReader& body);

  void finish(ir::Values outputs);

 private:
  ir::Dim new_symbol(std::string_view input, std::size_t axis);
  ir::Value next_key(Variables::Id seed);
  void count_draws();
  BlockReader counting_draws(const BlockReader& reader);

  ir::Graph& graph_;
  Variables variables_;
  ir::Origin origin_;
  std::set<std::string> symbols_;
  int loop_depth_ = 0;
  std::optional<Variables::Id> seed_;
  std::int64_t draws_ = 0;  // Since the seed was last advanced.
};

}  // namespace canela::frontend
