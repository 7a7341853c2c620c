#include "codegen_llvm/passes.h"

#include "fusion/kernel/accesses.h"
#include "fusion/kernel/contraction.h"
#include "fusion/transforms/hoist.h"

namespace canela::cpu {
namespace {

// Copying a weight takes as long as gathering it does, so it must serve a few results.
constexpr double kFewestUsesOfWeight = 4;

// The loop along which the factor is contiguous, if that loop fills a vector.
std::optional<Dim> lane_of(const KernelProgram& program, const Target& target, const Stage& stage,
                           const Expr* factor) {
  std::vector<Dim> addresses;
  for (const Expr* load : loads_under(factor)) addresses.push_back(load->dim);
  const auto lane =
      fusion::index_moving(fusion::main_address(addresses, stage.loops), stage.loops, 1);
  return lane && program.estimate(extent_of(*lane)) >= target.lanes() ? lane : std::nullopt;
}

// The smaller operand's own indices then run while a row of the larger one is in cache.
void put_few_rows_last(const KernelProgram& program, Nest& nest) {
  const auto contraction = as_contraction(nest);
  if (!contraction) return;
  const std::array own{contraction->own(0), contraction->own(1)};
  const std::vector<Dim>& few = std::ranges::min(
      own[0], own[1], {}, [&](const auto& indices) { return program.estimate_trips(indices); });
  const auto has_dependents = [&](const Dim& index) { return extent_of(index).has_index(); };
  if (std::ranges::none_of(nest.tile, has_dependents))
    nest.tile = joined(without(nest.tile, few), few);
}

}  // namespace

void prepare_dot_product(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                         Nest& nest) {
  Stage& stage = nest.stages.front();
  std::vector<const Expr*> factors = stage.stores.front().factors();
  if (factors.size() != 2) return;
  if (stage.loops.size() == 1) put_few_rows_last(program, nest);
  if (stage.loops.size() < 2) return;
  for (const std::size_t side : {1, 0}) {
    const Expr*& weight = factors[side];
    const std::vector<Dim> own = used_by(weight, nest.tile);
    const auto lane = lane_of(program, target, stage, factors[1 - side]);
    if (!lane || !varies(*weight, *lane) || lane_of(program, target, stage, weight) == lane ||
        program.estimate_trips(without(nest.tile, own)) < kFewestUsesOfWeight) {
      continue;
    }
    const std::vector<Dim> taps = used_by(weight, without(stage.loops, {*lane}));
    weight = hoist(program, kernel, joined(joined(own, taps), {*lane}), weight);
    stage.stores.front().value = program.exprs.apply(ir::OpKind::prim_mul, weight->dtype, factors);
    return;
  }
}

}  // namespace canela::cpu
