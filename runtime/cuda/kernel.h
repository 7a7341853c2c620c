// Launches generated kernels, one by one or as a CUDA graph.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/cuda/context.h"

namespace canela::cuda {

/// All that one call passes to its kernels: addresses and sizes.
using Arguments = std::span<const std::uintptr_t>;

/// A kernel at one set of sizes.
struct BoundKernel {
  CUfunction function;
  unsigned blocks;
  unsigned threads;
  /// The positions of its own arguments among the call's.
  std::vector<std::size_t> slots;

  void launch(Arguments arguments, Stream stream) const;
};

/// Kernels that run one after another, for one thread at a time.
///
/// It is built node by node rather than captured: a capture would make the host program's own
/// device-wide synchronization fail on any thread, and would hide which node takes which address.
class KernelGraph {
 public:
  /// The kernels must outlive it.
  KernelGraph(CUcontext context, std::span<const BoundKernel* const> kernels, Arguments arguments);

  /// First updates the nodes whose arguments have changed, which leaves earlier launches alone.
  void launch(Arguments arguments, Stream stream);

 private:
  struct Node {
    const BoundKernel* kernel;
    CUgraphNode handle;
    std::vector<std::uintptr_t> arguments;
  };

  std::vector<Node> nodes_;
  std::shared_ptr<CUgraph_st> graph_;  // Its nodes name those of the executable.
  std::shared_ptr<CUgraphExec_st> executable_;
};

}  // namespace canela::cuda
