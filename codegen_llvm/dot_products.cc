#include "codegen_llvm/passes.h"

#include "fusion/kernel/accesses.h"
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

}  // namespace

void prepare_dot_product(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                         Nest& nest) {
  Stage& stage = nest.stages.front();
  std::vector<const Expr*> factors = stage.stores.front().factors();
  if (factors.size() != 2 || stage.loops.size() < 2) return;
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
