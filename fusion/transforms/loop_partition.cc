#include "fusion/transforms/passes.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "fusion/kernel/accesses.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::fusion {
namespace {

// Separate nests would each touch part of such a row's cache lines and pages.
constexpr double kShortRow = 1024;
// Shorter axes are transposed by shuffles, in any schedule.
constexpr double kShortestBlock = 16;
// Compile time grows faster than the size of a nest: 200 pieces in one take over 10 seconds.
constexpr std::size_t kMaxPartitionsInARow = 8;
// Concats along several axes multiply their pieces; past the budget, selects remain.
constexpr std::size_t kSparePartitions = 32;

// Outermost select first.
std::vector<Dim> conditions_of(const Stage& stage) {
  std::vector<Dim> conditions;
  const auto expressions = stage.expressions();
  for (const Expr* expr : std::views::reverse(expressions)) {
    if (expr->is_apply(ir::OpKind::prim_select) &&
        expr->operands[0]->kind == Expr::Kind::nonnegative) {
      conditions.push_back(expr->operands[0]->dim);
    }
  }
  return conditions;
}

// The first value of `index` at which one of the conditions changes.
std::optional<Dim> find_cut(const std::vector<Dim>& conditions, const Dim& index) {
  for (const Dim& condition : conditions) {
    const Dim slope = coefficient(condition, index).value_or(0);
    if (slope == 0 || slope.has_index()) continue;
    const bool rises = provably_nonnegative(slope);
    if (!rises && !provably_nonnegative(-slope)) continue;
    // The inner part of a split index drops out of the division, if the cut falls between rows.
    const Dim rest = condition - slope * index;
    Dim cut = rises ? -floor_div(rest, slope) : floor_div(rest, -slope) + 1;
    if (!cut.has_index() && cut != 0 && cut != extent_of(index) &&
        provably_within(cut, extent_of(index) + 1)) {
      return cut;
    }
  }
  return std::nullopt;
}

class Cutter {
 public:
  Cutter(KernelProgram& program, const Nest& nest) : program_(program) {
    for (const Stage& stage : nest.stages) budget_ += conditions_of(stage).size();
  }

  void cut(Nest nest, std::vector<Nest>& partitions) {
    remove_divisions(program_, nest);
    std::vector<Dim> conditions;
    for (const Stage& stage : nest.stages) {
      std::ranges::move(conditions_of(stage), std::back_inserter(conditions));
    }
    for (auto index = nest.tile.begin(); index != nest.tile.end() && budget_ > 0; ++index) {
      const auto point = find_cut(conditions, *index);
      if (!point) continue;
      if (is_pointwise(program_, nest) && conditions.size() < kMaxPartitionsInARow &&
          is_short_row(nest.tile, index) && !transposes(nest)) {
        narrow_tile(nest, {nest.tile.begin(), index});
        break;
      }
      for (Nest& half : halves(nest, *index, *point)) cut(std::move(half), partitions);
      return;
    }

    std::vector<Stage> stages;
    for (Stage& stage : nest.stages) cut(std::move(stage), stages);
    nest.stages = std::move(stages);
    remove_divisions(program_, nest);
    partitions.push_back(std::move(nest));
  }

 private:
  bool is_short_row(std::vector<Dim>& tile, std::vector<Dim>::iterator first) const {
    const std::span<const Dim> row(first, tile.end());
    // With no tile left, a row that grew in a later call would run on one thread.
    const bool stays_parallel = first != tile.begin() || trip_count(row).as_constant();
    return stays_parallel && program_.estimate_trips(row) <= kShortRow;
  }

  // Such a piece needs a nest of its own, to run in blocks.
  bool transposes(const Nest& nest) const {
    const Dim& last = nest.tile.back();
    return std::ranges::any_of(nest.stages.front().loads(), [&](const Expr* load) {
      const auto across = index_moving(load->dim, nest.tile, 1);
      return across && across != last && contains(load->dim, last) &&
             program_.estimate(extent_of(last)) >= kShortestBlock &&
             program_.estimate(extent_of(*across)) >= kShortestBlock;
    });
  }

  void cut(Stage stage, std::vector<Stage>& partitions) {
    const std::vector<Dim> conditions = conditions_of(stage);
    for (const Dim& index : stage.loops) {
      const auto point =
          stage.reduces() || budget_ == 0 ? std::nullopt : find_cut(conditions, index);
      if (!point) continue;
      for (Nest& half : halves({{}, {stage}}, index, *point)) {
        cut(std::move(half.stages.front()), partitions);
      }
      return;
    }
    partitions.push_back(std::move(stage));
  }

  std::array<Nest, 2> halves(const Nest& nest, const Dim& index, const Dim& point) {
    --budget_;
    const auto part = [&](const Dim& start, const Dim& extent) {
      Nest copy = nest;
      if (extent == 1) {
        replace_index(program_, copy, index, start, {});
      } else {
        const Dim position = program_.new_index(extent);
        replace_index(program_, copy, index, start + position, {position});
      }
      return copy;
    };
    return {part(0, point), part(point, extent_of(index) - point)};
  }

  KernelProgram& program_;
  std::size_t budget_ = kSparePartitions;
};

}  // namespace

std::vector<Nest> partition_loops(KernelProgram& program, Nest nest) {
  std::vector<Nest> partitions;
  Cutter cutter(program, nest);
  cutter.cut(std::move(nest), partitions);
  return partitions;
}

}  // namespace canela::fusion
