// A device address lies in a range that nothing may touch, so host code that follows one faults.
// Behind each allocation is a block of the heap, which AddressSanitizer guards. That block exists
// from when the stream reaches the allocation until it reaches the free.
#pragma once

#include "tests/cuda_host/machine.h"

namespace cuda_host {

/// What a kernel on this device gets for a pointer argument. Memory that the device cannot reach
/// gives an address that faults.
Word kernel_address(Word address, int device);

}  // namespace cuda_host
