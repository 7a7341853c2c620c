#pragma once

#include "fusion/kernel/kernel.h"
#include "runtime/storage.h"

namespace canela::driver {

/// Tells the runtime where each of the program's buffers lives.
runtime::Storage storage_for(const fusion::KernelProgram& kernels);

}  // namespace canela::driver
