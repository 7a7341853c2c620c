#include "codegen_llvm/passes.h"

#include "fusion/kernel/accesses.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::cpu {
namespace {

// The tile index along which a store that leaves the nest is contiguous.
std::optional<Dim> direction_of(const KernelProgram& program, const Nest& nest,
                                const Store& store) {
  if (program.buffers[store.buffer].is_private()) return std::nullopt;
  return fusion::index_moving(store.address, nest.tile, 1);
}

// The direction of the nest's first result, if another result has a different one.
std::optional<Dim> first_of_two_directions(const KernelProgram& program, const Nest& nest) {
  std::optional<Dim> first = direction_of(program, nest, nest.stages.front().stores.front());
  for (const Store& store : nest.stages.back().stores) {
    const std::optional<Dim> direction = direction_of(program, nest, store);
    if (!first) first = direction;
    if (direction && direction != first) return first;
  }
  return std::nullopt;
}

// A store along `lane` of the same elements, which is added to `kept` unless it is there.
Store twin_of(KernelProgram& program, const Nest& nest, const Dim& lane, const Store& store,
              std::vector<Store>& kept) {
  const DType dtype = program.buffers[store.buffer].dtype;
  for (const Store& other : kept) {
    if (other.value == store.value && program.buffers[other.buffer].dtype == dtype &&
        direction_of(program, nest, other) == lane) {
      return other;
    }
  }
  const std::vector<Dim> order = joined(without(nest.tile, {lane}), {lane});
  kept.push_back({program.add_buffer({Buffer::Kind::temporary, dtype, trip_count(order)}),
                  dense_address(order), store.value});
  return kept.back();
}

}  // namespace

void defer_transposed_stores(KernelProgram& program, fusion::Kernel& kernel, Nest& nest) {
  if (nest.stages.size() != 2) return;
  const std::optional<Dim> lane = first_of_two_directions(program, nest);
  if (!lane) return;
  Stage& epilogue = nest.stages.back();
  std::vector<Store> kept;
  for (const Store& store : epilogue.stores) {
    if (direction_of(program, nest, store).value_or(*lane) == *lane) {
      kept.push_back(store);
      continue;
    }
    const Store twin = twin_of(program, nest, *lane, store, kept);
    const Expr* value =
        program.exprs.load(twin.buffer, program.buffers[twin.buffer].dtype, twin.address);
    Nest copy{nest.tile, {{{}, {{store.buffer, store.address, value}}}}};
    coalesce(program, copy);
    kernel.finish.push_back(std::move(copy));
  }
  epilogue.stores = std::move(kept);
}

}  // namespace canela::cpu
