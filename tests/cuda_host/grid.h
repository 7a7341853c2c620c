#pragma once

#include <span>
#include <string_view>

#include "tests/cuda_host/machine.h"

namespace cuda_host {

/// What memory holds before anything is stored: NaN as any float, and neither true nor false.
inline constexpr int kJunk = 0xff;

/// Runs a kernel to its end, on host addresses. One grid may run at a time.
///
/// Blocks run one after another, and each warp as far as it can before the next starts. The order
/// of blocks, warps and lanes turns round between launches, so that a race gives a wrong result.
void run_grid(std::string_view name, const Kernel& kernel, unsigned blocks, unsigned threads,
              std::span<const Word> arguments);

}  // namespace cuda_host
