// Concats and splits without copies.
#pragma once

#include "fusion/kernel/kernel.h"

namespace canela::fusion {

/// Where a temporary is copied whole to or from a part of another buffer, puts it there and drops
/// the copy. No kernel may move afterwards, since buffers that share memory keep their own ids.
/// Parts stay apart if they would lie in runs of fewer than `shortest_run` elements.
void place_parts(KernelProgram& program, double shortest_run);

}  // namespace canela::fusion
