#include "codegen_llvm/passes.h"

#include <cmath>
#include <numeric>

#include "codegen_llvm/gemm/gemm.h"
#include "codegen_llvm/gemm/winograd.h"
#include "codegen_llvm/schedule/window.h"
#include "fusion/kernel/accesses.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::cpu {
namespace {

// The first-level cache of every x86 processor has ways of this size, and at least so many.
constexpr std::int64_t kCacheWayBytes = 4096;
constexpr std::int64_t kCacheWays = 8;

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

// Whether the nest stores to more of the channels' planes than fit in their sets of the cache, as
// it does with images of 64x64.
bool planes_collide(const KernelProgram& program, const Nest& nest, const Dim& channel) {
  return std::ranges::any_of(nest.stages.back().stores, [&](const Store& store) {
    const Buffer& buffer = program.buffers[store.buffer];
    const Dim plane = coefficient(store.address, channel).value_or(0) * size_of(buffer.dtype);
    const std::int64_t bytes = std::llround(std::min(program.estimate(plane), 0x1p60));
    const std::int64_t sets = kCacheWayBytes / std::gcd(bytes, kCacheWayBytes);
    return !buffer.is_private() && bytes >= kCacheLine &&
           program.estimate(extent_of(channel)) > static_cast<double>(sets * kCacheWays);
  });
}

// A window and Winograd's schedule store a few elements to each channel's plane in turn. Where the
// planes collide, that takes up to four times as long as the arithmetic.
std::optional<Dim> channel_if_planes_collide(KernelProgram& program, const Target& target,
                                             const Nest& nest) {
  if (const auto window = find_window(nest)) {
    const bool collide = window->is_transposed && planes_collide(program, nest, window->lane);
    return collide ? std::optional(window->lane) : std::nullopt;
  }
  const auto product = as_product(program, target, nest);
  if (!product) return std::nullopt;
  // Transposing afterwards adds so little to a convolution that any dynamic plane is taken to
  // collide.
  const Dim& address = nest.stages.back().stores.back().address;
  const bool is_dynamic = !coefficient(address, product->column).value_or(0).as_constant();
  const auto pays = [&](const Candidate& winograd) { return winograd.cost < product->cost; };
  const bool collide =
      (is_dynamic || planes_collide(program, nest, product->column)) &&
      std::ranges::any_of(winograd_candidates(program, target, nest, *product, 0), pays);
  return collide ? std::optional(product->column) : std::nullopt;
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

void separate_epilogue(KernelProgram& program, Nest& nest) {
  Store sum = nest.stages.front().stores.front();
  const DType dtype = sum.value->dtype;
  // The buffer tells which value of the graph the sums are.
  sum.buffer =
      program.add_buffer({Buffer::Kind::local, dtype, 1, program.buffers[sum.buffer].value});
  sum.address = 0;
  nest.stages = {{nest.stages.front().loops, {sum}},
                 epilogue_of(program, nest, program.exprs.load(sum.buffer, dtype, 0))};
}

void defer_transposed_stores(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                             Nest& nest) {
  std::optional<Dim> lane = channel_if_planes_collide(program, target, nest);
  if (lane) {
    separate_epilogue(program, nest);
  } else if (nest.stages.size() == 2) {
    lane = first_of_two_directions(program, nest);
  }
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
