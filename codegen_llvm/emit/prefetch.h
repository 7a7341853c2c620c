#pragma once

#include <vector>

#include "codegen_llvm/schedule/vectorize.h"

namespace canela::cpu {

/// An element that will be wanted soon. The address is over the indices of the stage that asks
/// for it, and may lie outside the buffer.
struct Prefetch {
  BufferId buffer;
  Dim address;
};

/// For each stage, the accesses that the hardware prefetcher would miss: it follows only a few long
/// streams, while they are being read. `together` tiles run each stage at once.
std::vector<std::vector<Prefetch>> plan_prefetches(const KernelProgram& program,
                                                   const VectorNest& vectorized,
                                                   const Dim& together);

}  // namespace canela::cpu
