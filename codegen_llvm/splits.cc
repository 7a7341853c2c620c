#include "codegen_llvm/passes.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen_llvm/schedule/vectorize.h"
#include "fusion/kernel/accesses.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::cpu {
namespace {

using fusion::Kernel;

// A reduction is split if it has fewer tiles than this, into chunks of about this much work.
constexpr double kEnoughTiles = 16;
constexpr std::int64_t kChunkWork = 1 << 16;
// Each chunk of a row ends with a sum across the lanes.
constexpr std::int64_t kShortestSplitRow = 256;
// A column reduction reads this many rows side by side: more streams defeat the prefetcher.
constexpr std::int64_t kRowsPerChunk = 16;
// It is not split if its rows span so few elements, and threads have enough columns to share.
constexpr double kShortStrip = 16 << 10;
constexpr double kEnoughStripTiles = 4096;
// A chunk has fewer rows where the reduction's other loops make up this many terms.
constexpr double kTermsPerChunk = 256;
// Runs of this many elements are streams of their own. Eight side by side take twice as long.
constexpr double kLongCopy = 4096;

// Whether the terms of a tile's sum lie so close that they need no streams, and there are other
// such strips for other threads.
bool is_short_strip(const KernelProgram& program, const Nest& nest) {
  const Stage& stage = nest.stages.front();
  return program.estimate_trips(nest.tile) >= kEnoughStripTiles &&
         std::ranges::all_of(stage.loads(), [&](const Expr* load) {
           double span = 0;
           for (const Dim& loop : stage.loops) {
             const auto stride = coefficient(load->dim, loop);
             span += stride ? program.estimate(*stride * extent_of(loop)) : kShortStrip;
           }
           return span < kShortStrip;
         });
}

// The loop that can give the most chunks.
Dim loop_to_split(const KernelProgram& program, const Nest& nest, bool by_columns) {
  const Stage& stage = nest.stages.front();
  const std::optional<Dim> lane = by_columns ? std::nullopt : contiguous_index(nest, stage);
  return *std::ranges::max_element(stage.loops, {}, [&](const Dim& loop) {
    return program.estimate(extent_of(loop)) / (loop == lane ? kShortestSplitRow : 1);
  });
}

}  // namespace

void separate_copies(const KernelProgram& program, Kernel& kernel) {
  std::vector<Nest> nests;
  for (Nest& nest : kernel.nests) {
    const Stage& stage = nest.stages.front();
    const auto is_long_copy = [&](const Store& store) {
      const Dim& lane = nest.tile.back();
      return store.value->kind == Expr::Kind::load && !store.value->is_indirect_load() &&
             constant_stride(store.value->dim, lane) == 1 &&
             constant_stride(store.address, lane) == 1 &&
             program.estimate(extent_of(lane)) >= kLongCopy;
    };
    if (nest.tile.empty() || nest.stages.size() > 1 || nest.has_loops() ||
        stage.loads().size() < stage.stores.size() ||
        !std::ranges::all_of(stage.stores, is_long_copy)) {
      nests.push_back(std::move(nest));
      continue;
    }
    for (const Store& store : stage.stores) nests.push_back({nest.tile, {{{}, {store}}}});
  }
  kernel.nests = std::move(nests);
}

void split_long_reduction(KernelProgram& program, const Target& target, Kernel& kernel,
                          Nest& nest) {
  if (!is_splittable(nest)) return;
  const Stage& stage = nest.stages.front();
  const bool by_columns =
      general_candidates(program, target, nest).front().schedule.kind != Schedule::Kind::rows;
  const Dim loop = loop_to_split(program, nest, by_columns);
  const double length = program.estimate(extent_of(loop));
  const double tiles = program.estimate_trips(nest.tile);

  // The chunk's size depends on shapes alone, so that any number of threads gives one result.
  const double work_per_step = static_cast<double>(cost_of(stage)) *
                               program.estimate_trips(stage.loops) / length *
                               (by_columns ? tiles : 1);
  const auto steps = std::bit_ceil(static_cast<std::uint64_t>(kChunkWork / work_per_step));
  const double terms_per_step = program.estimate_trips(stage.loops) / length;
  const auto rows =
      std::min<std::int64_t>(kRowsPerChunk, std::ceil(kTermsPerChunk / terms_per_step));
  const bool fills_lanes = !by_columns && loop == contiguous_index(nest, stage);
  const auto chunk = std::max<std::int64_t>(steps, by_columns    ? rows
                                                   : fills_lanes ? kShortestSplitRow
                                                                 : 1);
  const bool may_grow = !extent_of(loop).as_constant() && nest.tile.empty();
  const bool strides_far = by_columns && !is_short_strip(program, nest);
  if ((strides_far || tiles < kEnoughTiles) && (may_grow || length > 2.0 * chunk)) {
    kernel.finish.push_back(split_reduction(program, nest, loop, chunk));
  }
}

}  // namespace canela::cpu
