#include "codegen_llvm/schedule/schedule.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "codegen_llvm/gemm/product.h"
#include "fusion/grouping/locality.h"
#include "fusion/kernel/accesses.h"
#include "fusion/kernel/indices.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::cpu {
namespace {

using fusion::Expr;
using fusion::extent_of;
using fusion::KernelProgram;
using fusion::Nest;
using fusion::Stage;
using fusion::Store;
using Kind = Schedule::Kind;

// Costs, in vector additions.
constexpr std::int64_t kLoadCost = 3;
constexpr std::int64_t kStoreCost = 5;
constexpr double kShuffleCost = 3;
constexpr double kGatherCostPerLane = 3;
constexpr double kLoopCost = 8;
constexpr double kHorizontalReduceCost = 16;
constexpr double kPartialStoreCost = 16;

// Up to here a dynamic axis is mostly masked tail.
constexpr double kShortAxis = 15;
// Fewer iterations take under a microsecond even as gathers.
constexpr double kWorthSpecializing = 512;

// A reduction is split if it has fewer tiles than this, into chunks of about this much work.
constexpr double kEnoughTiles = 16;
constexpr std::int64_t kChunkWork = 1 << 16;
// Each piece of a row ends with a sum across the lanes.
constexpr std::int64_t kShortestSplitRow = 256;
// A column reduction reads this many rows side by side: more streams defeat the prefetcher.
constexpr std::int64_t kRowsPerChunk = 16;
// Or all of them, where they span so few elements and threads have enough columns to share.
constexpr double kShortStrip = 16 << 10;
constexpr double kEnoughStripTiles = 4096;
// Or fewer, where its other loops make up this many terms.
constexpr double kTermsPerChunk = 256;
// Runs of this many elements are streams of their own. Eight side by side take twice as long.
constexpr double kLongCopy = 4096;

void move_to_back(std::vector<Dim>& indices, const Dim& index) {
  const auto found = std::ranges::find(indices, index);
  std::rotate(found, found + 1, indices.end());
}

class CostModel {
 public:
  CostModel(const KernelProgram& program, const Target& target)
      : program_(program), lanes_(target.lanes()) {}

  double of(const Schedule& schedule) const {
    const Nest& nest = schedule.nest;
    const std::span<const Dim> tile = nest.tile;
    double cost = kLoopCost;
    if (schedule.kind == Kind::rows) {
      for (const Stage& stage : nest.stages) cost += of_rows(stage);
      return cost * program_.estimate_trips(tile);
    }
    const Dim* across = schedule.kind == Kind::transposed ? &tile[tile.size() - 2] : nullptr;
    for (const Stage& stage : nest.stages) {
      cost += program_.estimate_trips(stage.loops) *
              of_loop(stage, tile.back(), across, is_narrow(stage) && is_tile_dense(stage, tile));
    }
    return cost * program_.estimate_trips(tile.first(tile.size() - 1));
  }

  double of_rows(const Stage& stage) const {
    if (stage.loops.empty()) return static_cast<double>(cost_of(stage));
    const auto lane = stage.loops.end() - 1 - static_cast<std::ptrdiff_t>(unrolled_in_row(stage));
    const double copies = program_.estimate_trips({lane + 1, stage.loops.end()});
    return program_.estimate_trips({stage.loops.begin(), lane}) *
           (kLoopCost + (stage.reduces() ? kHorizontalReduceCost : 0) +
            copies * of_loop(stage, *lane, nullptr, copies > 1));
  }

 private:
  // One vectorized loop over `lane`.
  double of_loop(const Stage& stage, const Dim& lane, const Dim* across, bool interleaves) const {
    const double extent = program_.estimate(extent_of(lane));
    const double gather = kGatherCostPerLane * lanes_;
    const auto surcharge = [&](const Dim& address, bool can_shuffle) {
      const auto stride = constant_stride(address, lane);
      if (stride == 0 || stride == 1) return 0.0;
      const bool is_near = stride && *stride >= -1 && *stride <= kMaxShuffledStride;
      return is_near && can_shuffle ? kShuffleCost : gather;
    };

    auto cost = static_cast<double>(cost_of(stage));
    for (const Expr* load : stage.loads()) {
      if (across != nullptr && needs_transposing(*load, lane, *across)) {
        const double rows = program_.estimate(extent_of(*across));
        cost += kLoadCost + kStoreCost + kShuffleCost * std::max(kMaxShuffledStride / rows, 1.0);
      } else {
        cost += varies(*load->offset(), lane) ? gather : surcharge(load->dim, true);
      }
    }
    double tail = 0;
    for (const Store& store : stage.stores) {
      const double extra = surcharge(store.address, interleaves);
      cost += 2 * extra;
      if (!store.combine && std::fmod(extent, lanes_) != 0) tail += kPartialStoreCost;
    }
    return std::ceil(extent / lanes_) * cost + tail;
  }

  // Whether the stores of neighbouring lanes leave no gaps for other tiles, as interleaving needs.
  static bool is_tile_dense(const Stage& stage, std::span<const Dim> tile) {
    return std::ranges::all_of(stage.stores, [&](const Store& store) {
      const auto stride = constant_stride(store.address, tile.back()).value_or(0);
      return std::ranges::none_of(tile, [&](const Dim& index) {
        const auto other = constant_stride(store.address, index).value_or(stride);
        return other > 0 && other < stride;
      });
    });
  }

  const KernelProgram& program_;
  double lanes_;
};

// Short static axes at the end of a tile become loops, to be unrolled and interleaved.
Nest with_narrow_axes_unrolled(KernelProgram& program, Nest nest) {
  std::int64_t count = 1;
  for (const Stage& stage : nest.stages) {
    if (stage.reduces() || !is_narrow(stage)) return nest;
    count = std::max(count, fusion::trip_count(stage.loops).constant_term());
  }
  std::vector<Dim> tile = nest.tile;
  while (tile.size() > 1) {
    const auto extent = extent_of(tile.back()).as_constant();
    if (!extent || *extent > kMaxShuffledStride / std::max<std::int64_t>(count, 1)) break;
    count *= *extent;
    tile.pop_back();
  }
  if (tile == nest.tile) return nest;
  repeat_locals(program, nest, fusion::without(nest.tile, tile), fusion::Buffer::Kind::local);
  narrow_tile(nest, tile);
  return nest;
}

void add_lane_schedules(const Nest& nest, std::vector<Schedule>& schedules) {
  for (auto lane = nest.tile.rbegin(); lane != nest.tile.rend(); ++lane) {
    // The lanes of a vector run their loops together.
    const auto has_own_length = [&](const Stage& stage) {
      return std::ranges::any_of(stage.loops,
                                 [&](const Dim& loop) { return contains(extent_of(loop), *lane); });
    };
    if (std::ranges::any_of(nest.stages, has_own_length)) continue;
    Schedule schedule{Kind::lanes, nest};
    move_to_back(schedule.nest.tile, *lane);
    schedules.push_back(schedule);
    if (nest.has_loops() || nest.stages.size() > 1) continue;

    for (const Dim& across : nest.tile) {
      const auto wants = [&](const Expr* load) { return needs_transposing(*load, *lane, across); };
      if (std::ranges::none_of(nest.stages.front().loads(), wants)) continue;
      Schedule blocked{Kind::transposed, nest};
      move_to_back(blocked.nest.tile, across);
      move_to_back(blocked.nest.tile, *lane);
      schedules.push_back(std::move(blocked));
    }
  }
}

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

// The one that can give the most chunks.
Dim loop_to_split(const KernelProgram& program, const Nest& nest, bool by_columns) {
  const Stage& stage = nest.stages.front();
  const std::optional<Dim> lane = by_columns ? std::nullopt : contiguous_index(nest, stage);
  return *std::ranges::max_element(stage.loops, {}, [&](const Dim& loop) {
    return program.estimate(extent_of(loop)) / (loop == lane ? kShortestSplitRow : 1);
  });
}

}  // namespace

bool repeats_along(const Dim& address, const Dim& index, int repeats) {
  return contains(address, index) && !contains(address - floor_div(index, repeats), index);
}

bool needs_transposing(const Expr& load, const Dim& lane, const Dim& across) {
  const auto stride = constant_stride(load.dim, lane);
  const Expr* guard = load.guard();
  const auto is_bound = [](const Expr* part) {
    return part->kind == Expr::Kind::holds || part->is_constant(1) ||
           part->is_apply(ir::OpKind::prim_bit_and);
  };
  return !load.is_indirect_load() &&
         std::ranges::all_of(fusion::post_order({&guard, 1}), is_bound) &&
         constant_stride(load.dim, across) == 1 &&
         (!stride || *stride < -1 || *stride > kMaxShuffledStride);
}

bool may_permute(const Expr& load, const Dim& lane, const Target& target) {
  return target.isa != Isa::sse2 && size_of(load.dtype) == sizeof(float) &&
         !contains(load.dim, lane) && varies(*load.offset(), lane);
}

bool is_narrow(const Stage& stage) {
  return fusion::trip_count(stage.loops).as_constant().value_or(kMaxShuffledStride + 1) <=
             kMaxShuffledStride &&
         std::ranges::all_of(stage.loops, [](const Dim& loop) {
           return extent_of(loop).as_constant().has_value();
         });
}

std::size_t unrolled_in_row(const Stage& stage) {
  const std::span<const Dim> loops = stage.loops;
  for (std::size_t count = 1; !stage.reduces() && count < loops.size(); ++count) {
    const Stage inner{{loops.end() - static_cast<std::ptrdiff_t>(count), loops.end()}, {}};
    if (!is_narrow(inner)) break;
    const Dim& lane = loops[loops.size() - count - 1];
    const auto interleaves = [&](const Store& store) {
      return coefficient(store.address, lane) == fusion::trip_count(inner.loops);
    };
    const bool is_long =
        extent_of(lane).as_constant().value_or(kMaxShuffledStride) >= kMaxShuffledStride;
    if (is_long && std::ranges::all_of(stage.stores, interleaves)) return count;
  }
  return 0;
}

std::int64_t cost_of(const Stage& stage) {
  std::int64_t cost = 0;
  for (const Expr* expr : stage.expressions()) {
    if (expr->kind == Expr::Kind::load) cost += kLoadCost;
    if (expr->kind == Expr::Kind::apply) cost += ir::info_of(expr->op).elementwise->cost;
  }
  for (const Store& store : stage.stores) cost += store.combine ? 1 : kStoreCost;
  return cost;
}

Schedule choose_schedule(KernelProgram& program, const Target& target, Nest nest) {
  if (auto window = find_window(nest)) return {Kind::window, std::move(nest), std::move(window)};
  const CostModel model(program, target);
  std::vector<Schedule> schedules{{Kind::rows, nest}};
  for (Stage& stage : schedules.front().nest.stages) {
    const Stage original = stage;
    for (const Dim& loop : original.loops) {
      Stage candidate = original;
      move_to_back(candidate.loops, loop);
      if (model.of_rows(candidate) < model.of_rows(stage)) stage = std::move(candidate);
    }
  }
  // A pointwise nest is always vectorized, however small its first call.
  if (!nest.has_loops() && !nest.tile.empty()) schedules.clear();
  add_lane_schedules(nest, schedules);
  if (const Nest narrow = with_narrow_axes_unrolled(program, nest); narrow.tile != nest.tile) {
    add_lane_schedules(narrow, schedules);
  }
  return *std::ranges::min_element(schedules, {},
                                   [&](const Schedule& schedule) { return model.of(schedule); });
}

ir::Shape short_dynamic_sizes(const KernelProgram& program) {
  ir::Shape symbols;
  const auto add_symbol = [&](const ir::AtomRef& atom) {
    const bool is_new = std::ranges::find(symbols, Dim(atom)) == symbols.end();
    if (atom->kind == ir::Atom::Kind::symbol && is_new &&
        program.estimate(Dim(atom)) <= kShortAxis) {
      symbols.emplace_back(atom);
    }
  };
  const auto inspect = [&](const Dim& address) {
    for_each_atom(address, [&](const ir::AtomRef& atom) {
      if (atom->kind != ir::Atom::Kind::index) return;
      const auto stride = coefficient(address, Dim(atom));
      if (stride && program.estimate(*stride) <= kShortAxis) for_each_atom(*stride, add_symbol);
    });
  };
  for (const fusion::Kernel& kernel : program.kernels) {
    for (const Nest& nest : kernel.nests) {
      for (const Stage& stage : nest.stages) {
        const double trips =
            program.estimate_trips(nest.tile) * program.estimate_trips(stage.loops);
        if (trips >= kWorthSpecializing) std::ranges::for_each(dims_of(stage), inspect);
      }
    }
  }
  return symbols;
}

void separate_copies(const KernelProgram& program, fusion::Kernel& kernel) {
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

void split_reductions(KernelProgram& program, const Target& target, fusion::Kernel& kernel) {
  for (Nest& nest : kernel.nests) {
    if (!is_splittable(nest) || find_window(nest) || as_product(program, target, nest)) continue;
    const Stage& stage = nest.stages.front();
    const bool by_columns = choose_schedule(program, target, nest).kind != Kind::rows;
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
}

}  // namespace canela::cpu
