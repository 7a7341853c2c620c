// The CPU's passes, in order. Scheduling (schedule/launches.cc) and code generation (generate.cc)
// follow them.
#include "codegen_llvm/fusion_policy.h"
#include "codegen_llvm/passes.h"
#include "codegen_llvm/small_k.h"
#include "fusion/fuse.h"
#include "fusion/transforms/hoist.h"
#include "fusion/transforms/passes.h"
#include "ir/interrupt.h"

namespace canela::cpu {
namespace {

// Gives the nest the form that its kind of schedule needs. What must run before or after it for
// that goes into the kernel's `prepare` and `finish` steps.
void prepare(KernelProgram& program, const Target& target, fusion::Kernel& kernel, Nest& nest) {
  if (merge_columns(program, target, kernel, nest)) return;
  if (const auto window = find_window(nest)) {
    prepare_window(program, target, kernel, nest, *window);
    defer_transposed_stores(program, target, kernel, nest);
  } else if (auto product = as_product(program, target, nest)) {
    if (prepare_small_k(program, target, kernel, nest, *product))
      product = as_product(program, target, nest);
    if (product) prepare_split_k(program, kernel, nest, *product);
    defer_transposed_stores(program, target, kernel, nest);
  } else {
    prepare_dot_product(program, target, kernel, nest);
    unroll_taps(program, nest);
    split_long_reduction(program, target, kernel, nest);
  }
}

}  // namespace

std::unique_ptr<KernelProgram> make_kernels(const ir::Graph& primitives, const Target& target,
                                            const Choices& choices, bool updates_in_place) {
  auto program = fusion::fuse(primitives, FusionPolicy());
  for (fusion::Kernel& kernel : program->kernels) {
    check_interrupt();
    separate_copies(*program, kernel);
    separate_ragged_columns(*program, target, kernel);
    for (Nest& nest : kernel.nests) prepare(*program, target, kernel, nest);
  }
  fusion::gather_preparations(*program);
  chain_kernels(*program, target, choices);
  fusion::make_softmax_online(*program, choices.keys_in_block);
  fusion::batch_kernels(*program);
  // From here on buffers may share memory, so no kernel moves.
  fusion::place_parts(*program, choices.shortest_placed_run);
  if (updates_in_place) {
    fusion::scatter_in_place(*program);
    fusion::update_in_place(*program);
  }
  return program;
}

}  // namespace canela::cpu
