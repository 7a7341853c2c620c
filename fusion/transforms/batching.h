// Horizontal fusion, for programs that do the same small thing to many tensors.
#pragma once

#include "fusion/kernel/kernel.h"

namespace canela::fusion {

/// Joins independent kernels into one of many nests, where that keeps no large temporary for
/// longer. So an optimizer's step is a few kernels, however many weights it has.
void batch_kernels(KernelProgram& program);

}  // namespace canela::fusion
