// Cuts a joint graph into a forward and a backward program.
#pragma once

#include <memory>

#include "passes/partition/saved_values.h"

namespace canela::passes {

struct Split {
  /// The program itself, with more outputs after its own.
  std::shared_ptr<ir::Graph> forward;
  /// Takes the joint graph's inputs and then the `saved_outputs`, and returns the gradients. Its
  /// sizes are those of the forward call.
  std::shared_ptr<ir::Graph> backward;
  /// The positions of the program's inputs that `backward` reads. None is overwritten.
  std::vector<std::size_t> saved_inputs;
  /// The positions of the outputs of `forward` that `backward` reads.
  std::vector<std::size_t> saved_outputs;
};

/// The graph must be simplified.
Split split_joint(const Joint& joint);

/// A backward program for just the `wanted` gradients, in which the cotangents that are not `given`
/// are zeros. It does not read these, nor compute what follows from them alone.
std::shared_ptr<ir::Graph> restrict_backward(const ir::Graph& backward, std::size_t first_cotangent,
                                             const std::vector<bool>& given,
                                             const std::vector<bool>& wanted);

}  // namespace canela::passes
