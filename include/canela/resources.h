#pragma once

#include "canela/export.h"

namespace canela {

/// Sets the size of the thread pool. The default is CANELA_NUM_THREADS, or else the number of
/// CPUs that this process may use.
CANELA_API void set_num_threads(int count);
CANELA_API int num_threads();

/// Returns the memory pool's idle blocks to the system.
CANELA_API void trim_memory();

}  // namespace canela
