// Recognises short reductions over a sliding window: pooling and depthwise convolution.
#pragma once

#include <optional>
#include <vector>

#include "codegen_llvm/kernel_ir.h"
#include "codegen_llvm/target/target.h"

namespace canela::cpu {

/// A nest of one such reduction, followed by stages without loops.
struct Window {
  /// The tile index along which inputs are contiguous, or a few elements apart.
  Dim lane;
  /// The tile index of the neighbours that are computed together.
  Dim across;
  /// The loop that slides along `across`, if neighbours read some of the same elements.
  std::optional<Dim> sliding = {};
  /// This many lanes in a row read one element, as with a channel multiplier or small groups.
  int repeats = 1;
  /// Results are contiguous along `across`, not along `lane`.
  bool is_transposed = false;
  /// The registers that one neighbour's lanes take.
  int vectors = 1;
  /// Each input is one element for all the lanes, too little work to repay a branch of its own.
  bool is_product = false;
};

std::optional<Window> find_window(const Nest& nest);

/// The loop that makes neighbours along `across` read the same elements, if it is short enough to
/// unroll.
std::optional<Dim> sliding_loop(const Stage& stage, const Dim& across);

/// How many results share a vector. The accumulators must fit in registers.
int lanes_of_window(const Nest& nest, const Target& target);

/// The conditions of a reduction's term that, where they fail, leave it nothing to add.
std::vector<Dim> padding_conditions(const Store& store);

/// Lays out the weights of the window along its lanes, and fills short lanes.
void prepare_window(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                    Nest& nest, const Window& window);

}  // namespace canela::cpu
