#include "codegen_llvm/fusion_policy.h"

#include <algorithm>
#include <unordered_set>

#include "codegen_llvm/schedule/vectorize.h"
#include "codegen_llvm/schedule/window.h"
#include "fusion/kernel/accesses.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::cpu {
namespace {

// LLVM's time grows faster than the size of a loop body.
constexpr std::int64_t kMaxCost = 1000;
constexpr std::size_t kMaxStages = 24;
// Past this much work, a nest needs enough tiles to share between threads.
constexpr double kWorthThreads = 400'000;
constexpr double kFewestTiles = 4;
// A strip of columns this tall stays in the first-level cache between stages.
constexpr double kTallestStrip = 256;
constexpr std::int64_t kShortestRow = 16;

bool transposes(const Nest& nest, const Stage& stage) {
  const auto lane = contiguous_index(nest, stage);
  if (!lane || stage.reduces()) return false;
  const std::vector<Dim> indices = indices_of(nest, stage);
  return std::ranges::any_of(stage.loads(), [&](const Expr* load) {
    return std::ranges::any_of(
        indices, [&](const Dim& across) { return needs_transposing(*load, *lane, across); });
  });
}

// Whether `second` moves a short axis of one factor inside the axis that its vectors would run
// along, as the gradient of a filter does with its taps.
bool scatters_sums(const Nest& first, const Nest& second) {
  const auto inner = contiguous_index(second, second.stages.front());
  if (!inner || extent_of(*inner).as_constant().value_or(kShortestRow) >= kShortestRow) {
    return false;
  }
  const Store& sums = first.stages.front().stores.front();
  return std::ranges::any_of(first.tile, [&](const Dim& lane) {
    const auto has_both_or_neither = [&](const Expr* x) {
      return varies(*x, lane) == varies(*x, *inner);
    };
    return lane != *inner && constant_stride(sums.address, lane) == 1 &&
           std::ranges::all_of(sums.factors(), has_both_or_neither);
  });
}

bool is_too_large(const Nest& nest) {
  std::int64_t cost = 0;
  for (const Stage& stage : nest.stages) cost += cost_of(stage);
  return cost > kMaxCost || nest.stages.size() > kMaxStages;
}

bool lacks_parallelism(const KernelProgram& program, const Nest& nest) {
  if (!nest.has_loops() || is_splittable(nest)) return false;
  const double tiles = program.estimate_trips(nest.tile);
  double work = 0;
  bool may_grow = false;
  for (const Stage& stage : nest.stages) {
    work += tiles * program.estimate_trips(stage.loops) * static_cast<double>(cost_of(stage));
    may_grow |= !trip_count(stage.loops).as_constant();
  }
  return tiles < kFewestTiles && (work > kWorthThreads || (may_grow && nest.tile.empty()));
}

}  // namespace

std::optional<std::string> FusionPolicy::refusal(const KernelProgram& program, const Nest& first,
                                                 const Nest& second, const Nest& merged) const {
  if (is_too_large(merged)) return "the kernel would be too large";
  if (find_window(first) || find_window(second)) {
    if (find_window(merged)) return std::nullopt;
    return "a window is joined only by elementwise work on its result";
  }
  if (merged.contracts()) {
    if (scatters_sums(first, second)) return "the contraction would scatter its results";
    if (is_splittable(merged) && merged.stages.front().stores.size() == 1) return std::nullopt;
    return "a contraction is joined only by elementwise work on its result";
  }
  if (lacks_parallelism(program, merged)) return "the kernel would have too few tiles for threads";

  // Each stage vectorizes well along one tile index, or along a loop of its own (recorded as 0).
  std::unordered_set<Dim> directions;
  double tallest_strip = 0;
  for (const Nest* nest : {&first, &second}) {
    for (const Stage& stage : nest->stages) {
      if (merged.has_loops() && is_narrow(stage)) continue;
      if (merged.has_loops() && transposes(*nest, stage)) return "one of them is a transpose";
      const auto index = contiguous_index(*nest, stage);
      if (!index) continue;
      const bool is_column = std::ranges::find(merged.tile, *index) != merged.tile.end();
      directions.insert(is_column ? *index : 0);
      if (is_column) tallest_strip = std::max(tallest_strip, program.estimate_trips(stage.loops));
    }
  }
  if (directions.size() > 1) return "they run through memory along different axes";
  if (tallest_strip > 1 && !is_splittable(merged) &&
      (!merged.reduces() || tallest_strip > kTallestStrip)) {
    return "the kernel would run down columns of memory";
  }
  return std::nullopt;
}

}  // namespace canela::cpu
