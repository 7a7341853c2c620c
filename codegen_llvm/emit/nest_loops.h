// The loops around the stages of a VectorNest.
#pragma once

#include "codegen_llvm/emit/frame.h"
#include "codegen_llvm/schedule/vectorize.h"
#include "codegen_llvm/schedule/window.h"

namespace canela::cpu {

/// Emits the tiles of a scheduled nest that `items` covers. Any indices that the nest has beside
/// its own must be bound.
void emit_tiles(Frame& frame, const VectorNest& vectorized, WorkItems& items);
/// Emits every tile, for a nest that runs within a work item of another.
void emit_all_tiles(Frame& frame, const VectorNest& vectorized);

/// Emits the tiles of a window nest, as far as `items` covers them.
void emit_window(Frame& frame, const Nest& nest, const Window& window, WorkItems& items);

}  // namespace canela::cpu
