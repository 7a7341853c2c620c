#include "codegen_llvm/schedule/vectorize.h"

#include <algorithm>
#include <cmath>

#include "fusion/grouping/locality.h"
#include "fusion/kernel/accesses.h"
#include "fusion/kernel/contraction.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::cpu {
namespace {

using Kind = Schedule::Kind;

constexpr double kCyclesPerAddition = 0.5;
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

void move_to_back(std::vector<Dim>& indices, const Dim& index) {
  const auto found = std::ranges::find(indices, index);
  std::rotate(found, found + 1, indices.end());
}

class CostModel {
 public:
  CostModel(const KernelProgram& program, const Target& target)
      : program_(program), lanes_(target.lanes()) {}

  double of(const VectorNest& vectorized) const {
    const Nest& nest = vectorized.nest;
    const std::span<const Dim> tile = nest.tile;
    double cost = kLoopCost;
    if (vectorized.kind == Kind::rows) {
      for (const Stage& stage : nest.stages) cost += of_rows(stage);
      return cost * program_.estimate_trips(tile);
    }
    const Dim* across = vectorized.kind == Kind::transposed ? &tile[tile.size() - 2] : nullptr;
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
  // The cost of one vectorized loop over `lane`.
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
    count = std::max(count, trip_count(stage.loops).constant_term());
  }
  std::vector<Dim> tile = nest.tile;
  while (tile.size() > 1) {
    const auto extent = extent_of(tile.back()).as_constant();
    if (!extent || *extent > kMaxShuffledStride / std::max<std::int64_t>(count, 1)) break;
    count *= *extent;
    tile.pop_back();
  }
  if (tile == nest.tile) return nest;
  repeat_locals(program, nest, without(nest.tile, tile), Buffer::Kind::local);
  narrow_tile(nest, tile);
  return nest;
}

// Puts the indices in the schedule's order. For `rows`, each stage gets its best innermost loop.
VectorNest ordered(const CostModel& model, Nest nest, const Schedule& schedule) {
  if (schedule.kind == Kind::rows) {
    for (Stage& stage : nest.stages) {
      const Stage original = stage;
      for (const Dim& loop : original.loops) {
        Stage candidate = original;
        move_to_back(candidate.loops, loop);
        if (model.of_rows(candidate) < model.of_rows(stage)) stage = std::move(candidate);
      }
    }
  } else {
    const Dim lane = nest.tile[schedule.lane];
    if (schedule.kind == Kind::transposed) move_to_back(nest.tile, Dim(nest.tile[schedule.across]));
    move_to_back(nest.tile, lane);
  }
  return {schedule.kind, std::move(nest)};
}

std::vector<Schedule> lane_schedules(const Nest& nest) {
  std::vector<Schedule> schedules;
  for (std::size_t position = nest.tile.size(); position-- > 0;) {
    const Dim& lane = nest.tile[position];
    // The lanes of a vector run their loops together.
    const auto has_own_length = [&](const Stage& stage) {
      return std::ranges::any_of(stage.loops,
                                 [&](const Dim& loop) { return contains(extent_of(loop), lane); });
    };
    if (std::ranges::any_of(nest.stages, has_own_length)) continue;
    schedules.push_back({Kind::lanes, position});
    if (nest.has_loops() || nest.stages.size() > 1) continue;

    for (std::size_t across = 0; across < nest.tile.size(); ++across) {
      const auto wants = [&](const Expr* load) {
        return needs_transposing(*load, lane, nest.tile[across]);
      };
      if (std::ranges::any_of(nest.stages.front().loads(), wants))
        schedules.push_back({Kind::transposed, position, across});
    }
  }
  return schedules;
}

}  // namespace

int step_of_repeats(const Dim& address, const Dim& index, int repeats) {
  if (!contains(address, index)) return 0;
  for (const int step : {1, repeats}) {
    if (!contains(address - floor_div(index, repeats) * step, index)) return step;
  }
  return 0;
}

std::optional<Dim> member_of_group(const Dim& address, const Dim& lane, int size) {
  std::optional<Dim> member;
  for_each_atom(address, [&](const ir::AtomRef& atom) {
    const Dim index(atom);
    if (atom->kind == ir::Atom::Kind::index && index != lane && extent_of(index) == size &&
        constant_stride(address, index) == 1) {
      member = index;
    }
  });
  return member;
}

bool needs_transposing(const Expr& load, const Dim& lane, const Dim& across) {
  const auto stride = constant_stride(load.dim, lane);
  return !load.is_indirect_load() && tests_bounds(load.guard()) &&
         constant_stride(load.dim, across) == 1 &&
         (!stride || *stride < -1 || *stride > kMaxShuffledStride);
}

bool may_permute(const Expr& load, const Dim& lane, const Target& target) {
  return target.has_permutes && size_of(load.dtype) == sizeof(float) && !contains(load.dim, lane) &&
         varies(*load.offset(), lane);
}

bool is_narrow(const Stage& stage) {
  return trip_count(stage.loops).as_constant().value_or(kMaxShuffledStride + 1) <=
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
      return coefficient(store.address, lane) == trip_count(inner.loops);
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

std::vector<Candidate> general_candidates(KernelProgram& program, const Target& target,
                                          const Nest& nest) {
  const CostModel model(program, target);
  std::vector<Candidate> found;
  const auto add = [&](const Nest& form, Schedule schedule) {
    schedule.unrolls_narrow_axes = &form != &nest;
    found.push_back({schedule, kCyclesPerAddition * model.of(ordered(model, form, schedule))});
  };
  // A pointwise nest is always vectorized, however small its first call.
  if (nest.has_loops() || nest.tile.empty()) add(nest, {Kind::rows});
  for (const Schedule& schedule : lane_schedules(nest)) add(nest, schedule);
  if (const Nest narrow = with_narrow_axes_unrolled(program, nest); narrow.tile != nest.tile) {
    for (const Schedule& schedule : lane_schedules(narrow)) add(narrow, schedule);
  }
  sort_by_cost(found);
  return found;
}

Candidate window_candidate(const KernelProgram& program, const Target& target, const Nest& nest,
                           const Window& window) {
  double additions = 0;
  for (const Stage& stage : nest.stages)
    additions +=
        program.estimate_trips(indices_of(nest, stage)) * static_cast<double>(cost_of(stage));
  const double length = program.estimate(extent_of(window.lane));
  const double vectors = std::ceil(length / lanes_of_window(nest, target));
  return {{Kind::window, fusion::position_of(nest.tile, window.lane),
           fusion::position_of(nest.tile, window.across)},
          kCyclesPerAddition * additions * vectors / length};
}

VectorNest vectorize(KernelProgram& program, const Target& target, Nest nest,
                     const Schedule& schedule) {
  if (schedule.kind == Kind::window) return {Kind::window, nest, find_window(nest)};
  if (schedule.unrolls_narrow_axes) nest = with_narrow_axes_unrolled(program, std::move(nest));
  return ordered(CostModel(program, target), std::move(nest), schedule);
}

VectorNest vectorize(KernelProgram& program, const Target& target, Nest nest) {
  const Schedule best = find_window(nest)
                            ? Schedule{Kind::window}
                            : general_candidates(program, target, nest).front().schedule;
  return vectorize(program, target, std::move(nest), best);
}

void add_short_sizes(const KernelProgram& program, const Nest& nest, ir::Shape& symbols) {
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
  for (const Stage& stage : nest.stages) {
    if (program.estimate_trips(indices_of(nest, stage)) >= kWorthSpecializing)
      std::ranges::for_each(dims_of(stage), inspect);
  }
}

}  // namespace canela::cpu
