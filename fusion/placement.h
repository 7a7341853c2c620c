// Concats and splits without copies.
#pragma once

#include "fusion/kernel.h"

namespace canela::fusion {

/// Where a temporary is copied whole to or from a part of another buffer, puts it there and drops
/// the copy. No kernel may move afterwards, since buffers that share memory keep their own ids.
void place_parts(KernelProgram& program);

}  // namespace canela::fusion
