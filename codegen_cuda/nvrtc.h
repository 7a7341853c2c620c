// Compiles CUDA C++ with NVRTC, which needs no GPU and no driver.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "runtime/code_cache.h"

namespace canela::cuda {

struct Binary {
  std::string cubin;
  std::string ptx;
  /// Warnings, and ptxas's report of each kernel's registers and spills.
  std::string log;
};

/// Throws unless NVRTC is installed and knows this architecture, such as 90.
void require_architecture(int architecture);

/// One binary for each source. They compile in parallel.
std::vector<Binary> compile_sources(std::span<const std::string> sources, int architecture);
/// As `compile_sources`, but gives only the cubins, and takes them from the cache where it can.
std::vector<std::string> cubins_of(std::span<const std::string> sources, int architecture,
                                   const runtime::CodeCache& cache);

}  // namespace canela::cuda
