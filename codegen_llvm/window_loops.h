#pragma once

#include "codegen_llvm/frame.h"

namespace canela::cpu {

/// Emits the tiles of a nest that `find_window` accepts, as far as `items` covers them.
void emit_window(Frame& frame, const fusion::Nest& nest, WorkItems& items);

}  // namespace canela::cpu
