// Turns blocks of a pointwise nest around in shared memory, so that both its loads and its stores
// are contiguous.
#pragma once

#include <optional>
#include <vector>

#include "codegen_cuda/kernel_ir.h"

namespace canela::cuda {

struct Transposition {
  /// The index along which the stage stores consecutive elements.
  Dim lane;
  /// The index along which `loads` read consecutive elements.
  Dim across;
  std::vector<const Expr*> loads;
};

std::optional<Transposition> find_transposition(const KernelProgram& program, const Nest& nest,
                                                const Stage& stage);

/// Makes each tile a block, with one stage that fills scratch buffers and one that empties them.
/// The loops have static extents: the second stage may run only where the dims returned are at
/// least 0. Both indices' extents must be multiples of `width`.
ir::Shape cut_into_blocks(KernelProgram& program, Nest& nest, const Transposition& transposition,
                          int width);

}  // namespace canela::cuda
