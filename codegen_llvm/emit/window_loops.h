#pragma once

#include "codegen_llvm/emit/frame.h"
#include "codegen_llvm/schedule/window.h"

namespace canela::cpu {

/// Emits the tiles of a window nest, as far as `items` covers them.
void emit_window(Frame& frame, const Nest& nest, const Window& window, WorkItems& items);

}  // namespace canela::cpu
