#include "runtime/cuda/kernel.h"

#include <algorithm>

namespace canela::cuda {
namespace {

// The driver reads as many bytes as each parameter has: for an `int`, the low half of its slot.
std::vector<void*> pointers_to(const BoundKernel& kernel, Arguments arguments) {
  std::vector<void*> pointers;
  pointers.reserve(kernel.slots.size());
  for (const std::size_t slot : kernel.slots) {
    pointers.push_back(const_cast<std::uintptr_t*>(&arguments[slot]));
  }
  return pointers;
}

std::vector<std::uintptr_t> values_for(const BoundKernel& kernel, Arguments arguments) {
  std::vector<std::uintptr_t> values;
  values.reserve(kernel.slots.size());
  for (const std::size_t slot : kernel.slots) values.push_back(arguments[slot]);
  return values;
}

CUDA_KERNEL_NODE_PARAMS describe(const BoundKernel& kernel, std::vector<void*>& pointers) {
  CUDA_KERNEL_NODE_PARAMS node{};
  node.func = kernel.function;
  node.gridDimX = kernel.blocks;
  node.blockDimX = kernel.threads;
  node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1;
  node.kernelParams = pointers.data();
  return node;
}

}  // namespace

void BoundKernel::launch(Arguments arguments, Stream stream) const {
  driver().cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, /*sharedMemBytes=*/0,
                          handle_of(stream), pointers_to(*this, arguments).data(), nullptr);
}

KernelGraph::KernelGraph(CUcontext context, std::span<const BoundKernel* const> kernels,
                         Arguments arguments)
    : graph_(make_owned(context, driver().cuGraphCreate, driver().cuGraphDestroy, 0)) {
  for (const BoundKernel* kernel : kernels) {
    std::vector<void*> pointers = pointers_to(*kernel, arguments);
    const CUDA_KERNEL_NODE_PARAMS description = describe(*kernel, pointers);
    const CUgraphNode* previous = nodes_.empty() ? nullptr : &nodes_.back().handle;
    CUgraphNode node = nullptr;
    driver().cuGraphAddKernelNode(&node, graph_.get(), previous, previous == nullptr ? 0 : 1,
                                  &description);
    nodes_.push_back({kernel, node, values_for(*kernel, arguments)});
  }
  executable_ = make_owned(context, driver().cuGraphInstantiateWithFlags,
                           driver().cuGraphExecDestroy, graph_.get(), 0);
}

void KernelGraph::launch(Arguments arguments, Stream stream) {
  const auto value_in = [&](std::size_t slot) { return arguments[slot]; };
  for (Node& node : nodes_) {
    if (std::ranges::equal(node.kernel->slots, node.arguments, {}, value_in)) continue;
    std::vector<void*> pointers = pointers_to(*node.kernel, arguments);
    const CUDA_KERNEL_NODE_PARAMS description = describe(*node.kernel, pointers);
    driver().cuGraphExecKernelNodeSetParams(executable_.get(), node.handle, &description);
    node.arguments = values_for(*node.kernel, arguments);
  }
  driver().cuGraphLaunch(executable_.get(), handle_of(stream));
}

}  // namespace canela::cuda
