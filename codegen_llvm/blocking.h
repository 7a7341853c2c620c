// How a matrix product is cut into blocks that fit the caches and give every thread work.
#pragma once

#include "codegen_llvm/product.h"

namespace canela::cpu {

struct Blocking {
  /// The most in a block. Both are whole register tiles.
  std::int64_t rows;
  std::int64_t columns;
  /// The one loop of the depth that is cut, the first of the taps or of the run, and its steps in
  /// a block.
  Dim depth_loop;
  std::int64_t depth_steps;
  /// Whether neighbouring blocks share their columns rather than their rows.
  bool keeps_columns;
};

/// Only the depth's blocks change a result, and they depend on shapes alone.
Blocking choose_blocking(const fusion::KernelProgram& program, const Product& product);

}  // namespace canela::cpu
