#include "codegen_llvm/schedule/regret.h"

#include <algorithm>
#include <cmath>

#include "codegen_llvm/schedule/candidates.h"
#include "fusion/kernel/accesses.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::cpu {
namespace {

// A fixed number, since the choice of code must not depend on the pool's size.
constexpr double kAssumedThreads = 4;
constexpr double kCyclesPerThread = 10'000;
// About 10 us, which a compilation repays in a few thousand calls.
constexpr double kCyclesWorthCompiling = 30'000;
// The loss of a schedule that is not even a candidate at these sizes.
constexpr double kLossOfMisfit = 1.5;
// A call with so many times the work is no ordinary change of size, if it takes over 0.1 ms.
constexpr double kMostGrowth = 256;
constexpr double kCyclesWorthChaining = 300'000;

struct Cycles {
  double chosen = 0;
  double best = 0;
};

double elapsed(double cycles, double items = kAssumedThreads) {
  return cycles / std::clamp(std::min(items, cycles / kCyclesPerThread), 1.0, kAssumedThreads);
}

bool differ_only_in_sizes(Schedule a, const Schedule& b) {
  if (a.kind != Schedule::Kind::gemm) a.streams_right = b.streams_right;
  a.tile = b.tile;
  a.blocks = b.blocks;
  return a == b;
}

class Forecast {
 public:
  // Costing a nest adds to a program, so it gets one of its own that shares the expressions.
  Forecast(const KernelProgram& program, const Target& target, const ir::Bindings* sizes)
      : kernels_(program.kernels),
        program_{.graph = program.graph,
                 .buffers = program.buffers,
                 .index_count = program.index_count,
                 .sizes = sizes},
        target_(target),
        scheduler_(program_, target) {}

  Cycles of(std::span<const Schedule> schedules) {
    Cycles total;
    auto schedule = schedules.begin();
    for (const fusion::Kernel& kernel : kernels_) {
      for (const std::vector<Nest>* step : kernel.steps()) {
        const bool is_chain = step == &kernel.nests && kernel.is_chain();
        const double bands = is_chain ? program_.estimate_trips(kernel.bands.indices) : 1;
        for (const Nest& nest : *step) {
          const Cycles own = of(nest, *schedule);
          total.chosen += elapsed(bands * own.chosen, is_chain ? bands : items_of(nest, *schedule));
          // A reduction is split only where combining its chunks takes next to no time.
          if (step != &kernel.finish || !nest.reduces()) total.best += elapsed(bands * own.best);
          ++schedule;
        }
      }
    }
    return total;
  }

 private:
  Cycles of(const Nest& nest, const Schedule& schedule) {
    const std::vector<Candidate> candidates = scheduler_.candidates(nest);
    const auto same = std::ranges::find_if(candidates, [&](const Candidate& candidate) {
      return differ_only_in_sizes(candidate.schedule, schedule);
    });
    const double best = candidates.front().cost;
    double chosen = same == candidates.end() ? kLossOfMisfit * best : same->cost;
    if (same == candidates.end() && schedule.kind == Schedule::Kind::gemm)
      chosen = std::max(chosen, cost_of_whole_tiles(nest, schedule));
    // Winograd's model takes all weights to come from memory, and all products to run at the peak.
    // That overstates a gain or a loss: a ResNet-50 that it found over 1.25x too slow lost 1.07x.
    constexpr auto kWinograd = Schedule::Kind::winograd;
    if (schedule.kind == kWinograd || candidates.front().schedule.kind == kWinograd)
      chosen = std::sqrt(chosen * best);
    return {std::max(chosen, best), std::min(best, specialized_cost(nest).value_or(best))};
  }

  // The multiply-adds of a GEMM at sizes that leave its register tiles nearly empty.
  double cost_of_whole_tiles(const Nest& nest, const Schedule& schedule) const {
    const Product product = product_for(program_, target_, nest, schedule);
    const auto& [rows, vectors, width] = schedule.tile;
    const double tiles = std::ceil(program_.estimate_trips(product.rows) / rows) *
                         std::ceil(program_.estimate(extent_of(product.column)) / width);
    return kMultiplyAddCost * rows * vectors * tiles *
           program_.estimate_trips(joined(product.batch, product.depth()));
  }

  // A compilation for these sizes would make constants of the short ones.
  std::optional<double> specialized_cost(Nest nest) {
    ir::Shape symbols;
    if (program_.sizes != nullptr && !nest.contracts()) add_short_sizes(program_, nest, symbols);
    if (symbols.empty()) return std::nullopt;
    ir::Substitution values;
    for (const Dim& symbol : symbols) values[symbol] = std::llround(program_.estimate(symbol));
    const auto resize = [&](std::vector<Dim>& indices) {
      for (Dim& index : indices) {
        const Dim extent = substitute(extent_of(index), values);
        if (extent != extent_of(index)) index = values[index] = program_.new_index(extent);
      }
    };
    resize(nest.tile);
    for (Stage& stage : nest.stages) {
      resize(stage.loops);
      substitute(program_, stage, values);
    }
    coalesce(program_, nest);
    return scheduler_.candidates(nest).front().cost;
  }

  // How many threads can share the nest.
  double items_of(const Nest& nest, const Schedule& schedule) const {
    const double tiles = program_.estimate_trips(nest.tile);
    if (schedule.kind == Schedule::Kind::rows) return tiles;
    if (schedule.kind != Schedule::Kind::gemm) return std::ceil(tiles / target_.lanes());
    const Product product = product_for(program_, target_, nest, schedule);
    return program_.estimate_trips(product.batch) *
           std::ceil(program_.estimate_trips(product.rows) / schedule.blocks.rows) *
           std::ceil(program_.estimate(extent_of(product.column)) / schedule.blocks.columns);
  }

  const std::vector<fusion::Kernel>& kernels_;
  KernelProgram program_;
  const Target& target_;
  Scheduler scheduler_;
};

}  // namespace

double regret_at(const KernelProgram& program, const Target& target,
                 std::span<const Schedule> schedules, const ir::Bindings& sizes) {
  const Cycles given = Forecast(program, target, &sizes).of(schedules);
  const Cycles likely = Forecast(program, target, nullptr).of(schedules);
  // Chains and splits were chosen for the likely sizes too, and no schedule's cost shows them.
  if (given.best > std::max(kMostGrowth * likely.best, kCyclesWorthChaining)) return kLossOfMisfit;
  if (given.chosen - given.best < kCyclesWorthCompiling) return 1;
  // What the program loses even at its own sizes, another compilation would lose too.
  const double unavoidable = likely.best < kCyclesWorthCompiling ? 1 : likely.chosen / likely.best;
  return std::max(given.chosen / given.best / unavoidable, 1.0);
}

}  // namespace canela::cpu
