#include "codegen_llvm/emit/nest_emitter.h"

#include <algorithm>

#include "codegen_llvm/emit/nest_loops.h"
#include "codegen_llvm/target/x86.h"
#include "fusion/kernel/accesses.h"

namespace canela::cpu {
namespace {

// A much smaller result, such as a reduction's, is still in cache when it is next read.
constexpr double kLeastStreamedShare = 1.0 / 16;

Dim footprint(const KernelProgram& program, const Nest& nest) {
  Dim bytes;
  for (const BufferId id : nest.buffers()) {
    if (!program.buffers[id].is_private()) bytes = bytes + bytes_of(program.buffers[id]);
  }
  return bytes;
}

bool is_loaded(const Nest& nest, BufferId id) {
  return std::ranges::any_of(nest.stages, [&](const Stage& stage) {
    return std::ranges::count(stage.loads(), id, &Expr::id) > 0;
  });
}

// At least 0 if the nest's rows are long or fill whole cache lines. A line that is only partly
// stored past the cache takes ten times as long.
Dim room_for_streaming(const Nest& nest) {
  constexpr std::int64_t kLongRow = 256;
  constexpr std::int64_t kWholeLines = 16;
  const Stage& last = nest.stages.back();
  const auto lane = fusion::contiguous_index(nest, last);
  if (!lane || (!last.loops.empty() && is_narrow(last))) return 0;
  const Dim length = substitute(extent_of(*lane), at_zero(nest.tile));
  return max(length - kLongRow, -mod(length, kWholeLines));
}

// What a nest stores would be evicted before its next use if it moves more data than the cache
// holds. Returns that condition, or null if the nest should never stream.
llvm::Value* stream_large_results(Frame& frame, const VectorNest& vectorized) {
  const KernelProgram& program = frame.program();
  const Nest& nest = vectorized.nest;
  const bool stores_strips =
      vectorized.kind == Schedule::Kind::window ||
      (vectorized.kind == Schedule::Kind::lanes && !std::ranges::all_of(nest.stages, is_narrow));
  const Dim bytes = footprint(program, nest);
  const Dim room = room_for_streaming(nest);
  if (stores_strips || provably_nonnegative(kLastCacheBytes - bytes) ||
      provably_nonnegative(-1 - room))
    return nullptr;
  llvm::Value* streams =
      frame.builder().CreateIsNotNeg(frame.loops().emit(min(bytes - kLastCacheBytes, room)));
  for (const BufferId id : nest.buffers()) {
    const double share = program.estimate(bytes_of(program.buffers[id])) / program.estimate(bytes);
    if (share >= kLeastStreamedShare && !is_loaded(nest, id)) {
      frame.stages().array(id).streams = streams;
    }
  }
  return streams;
}

Dim work_of(const Nest& nest) {
  Dim work;
  for (const Stage& stage : nest.stages) {
    work = work + cost_of(stage) * trip_count(stage.loops);
  }
  // No tile has longer loops than the first.
  return substitute(work, at_zero(nest.tile)) * trip_count(nest.tile);
}

}  // namespace

runtime::Launch emit_launch(const Site& site, const VectorNest& vectorized) {
  Frame frame(site, vectorized.nest.buffers());
  llvm::Value* streams = stream_large_results(frame, vectorized);
  emit_tiles(frame, vectorized, frame.items());
  if (streams != nullptr) {
    frame.loops().when(streams, [&] { x86::fence_streamed_stores(frame.builder()); });
  }
  return frame.finish(work_of(vectorized.nest));
}

}  // namespace canela::cpu
