// What a GEMM prefetches, so that memory is busy while the registers are.
#pragma once

#include <optional>

#include "codegen_llvm/emit/prefetch.h"
#include "codegen_llvm/gemm/blocking.h"

namespace canela::cpu {

/// What the register tiles of a panel prefetch between them: each one a stretch of addresses, as it
/// steps through the depth. The addresses may lie outside the buffer.
struct PrefetchPlan {
  BufferId buffer;
  Dim start = 0;
  Dim step_stride = 0;
  Dim tile_stride = 0;
  /// Register tiles after this one fetch nothing more.
  Dim last_tile = 0;
};

// Each of these functions gives nothing where the data is likely to be in cache already.

/// The panel after this one, of weights that were packed once. `start` is this one's first element.
std::optional<PrefetchPlan> next_packed_panel(const KernelProgram& program, const Product& product,
                                              const Blocking& blocking, const Expr& start);

/// What the next block of `right` will be packed from. `value` is over this block's indices, of
/// which `fastest` is the innermost of the depth.
std::optional<PrefetchPlan> next_block_to_pack(const KernelProgram& program,
                                               const Blocking& blocking, const Expr* value,
                                               const Dim& fastest);

/// The rows of `left` that follow each register tile's, where they lie end to end.
std::optional<PrefetchPlan> next_rows(const KernelProgram& program, const Product& product,
                                      const Blocking& blocking);

/// For each row of a small block, the lines that the epilogue will touch in this panel's columns.
std::vector<Prefetch> epilogue_lines(const KernelProgram& program, const Blocking& blocking,
                                     const Stage& epilogue);

}  // namespace canela::cpu
