#include "fusion/kernel/contraction.h"

#include <algorithm>

#include "fusion/kernel/accesses.h"
#include "fusion/kernel/indices.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::fusion {

std::vector<Dim> Contraction::own(std::size_t side) const {
  return without(tile, used_by(factors[1 - side], tile));
}

Dim Contraction::address_in(const Expr* factor) const {
  std::vector<Dim> addresses;
  for (const Expr* load : loads_under(factor)) addresses.push_back(load->dim);
  return main_address(addresses, joined(tile, depth));
}

std::optional<Contraction> as_contraction(const Nest& nest) {
  const Stage& first = nest.stages.front();
  const Store& sum = first.stores.front();
  if (!sum.contracts || !ir::is_float(sum.value->dtype) || first.loops.empty() ||
      first.stores.size() > 1 || sum.factors().size() != 2 || !is_splittable(nest)) {
    return std::nullopt;
  }
  std::vector<Dim> stored;
  for (const Stage& stage : nest.stages) {
    for (const Store& store : stage.stores) stored.push_back(store.address);
  }
  return Contraction{{sum.value->operands[0], sum.value->operands[1]},
                     sum.value->dtype,
                     nest.tile,
                     first.loops,
                     main_address(stored, nest.tile)};
}

bool is_plain_load(const Expr& expr) {
  return expr.kind == Expr::Kind::load && !expr.is_indirect_load() && expr.guard()->is_constant(1);
}

bool tests_bounds(const Expr* condition) {
  return std::ranges::all_of(post_order({&condition, 1}), [](const Expr* part) {
    return part->kind == Expr::Kind::nonnegative || part->is_constant(1) ||
           part->is_apply(ir::OpKind::prim_bit_and);
  });
}

bool is_zero_padded(const Expr& expr) {
  return expr.is_apply(ir::OpKind::prim_select) && expr.operands[2]->kind == Expr::Kind::constant &&
         ir::as_double(expr.operands[2]->value) == 0 && tests_bounds(expr.operands[0]);
}

}  // namespace canela::fusion
