#pragma once

#include "fusion/kernel/kernel.h"

namespace canela::fusion {

/// Sets `Buffer::is_in_place` on the values to write back that the last kernel can store straight
/// into their inputs. That kernel must be unable to fail, or an input could be left half updated.
void update_in_place(KernelProgram& program);

}  // namespace canela::fusion
