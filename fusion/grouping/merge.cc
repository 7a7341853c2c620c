#include "fusion/grouping/merge.h"

#include <algorithm>

#include "fusion/grouping/locality.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::fusion {
namespace {

std::optional<Dim> stride_in(const Dim& address, const Dim& index) {
  const auto stride = fixed_stride(address, index);
  return stride == 0 ? std::nullopt : stride;
}

// The strides at which each index starts and ends.
std::vector<Dim> boundaries(const std::vector<Dim>& indices, const Dim& address) {
  std::vector<Dim> strides;
  for (const Dim& index : indices) {
    if (const auto stride = stride_in(address, index)) {
      strides.push_back(*stride);
      strides.push_back(*stride * extent_of(index));
    }
  }
  return strides;
}

// Splits the tile indices that straddle one of `strides`, as [B*S] does beside [B, S].
void split_at(KernelProgram& program, Nest& nest, Dim& address, const std::vector<Dim>& strides) {
  for (const Dim& boundary : strides) {
    for (const Dim& index : std::vector(nest.tile)) {
      const auto stride = stride_in(address, index);
      const auto extent = stride ? divide_exactly(boundary, *stride) : std::nullopt;
      const auto parts = extent ? split_index(program, nest, index, *extent) : std::nullopt;
      if (parts) address = substitute(address, {{index, *parts}});
    }
  }
}

// Renames the member's tile indices to the group's where they correspond, and returns those.
std::vector<Dim> align(KernelProgram& program, Nest& group, Nest& member, Anchor anchor) {
  split_at(program, member, anchor.in_member, boundaries(group.tile, anchor.in_group));
  split_at(program, group, anchor.in_group, boundaries(member.tile, anchor.in_member));
  std::vector<Dim> shared;
  for (const Dim& index : group.tile) {
    const auto stride = stride_in(anchor.in_group, index);
    const auto twin = std::ranges::find_if(member.tile, [&](const Dim& other) {
      return stride && extent_of(other) == extent_of(index) &&
             stride_in(anchor.in_member, other) == stride;
    });
    if (twin == member.tile.end()) continue;
    anchor.in_member = substitute(anchor.in_member, {{*twin, 0}});
    replace_index(program, member, *twin, index, {index});
    shared.push_back(index);
  }
  return shared;
}

const Store* store_to(const Stage& stage, BufferId buffer) {
  const auto found = std::ranges::find(stage.stores, buffer, &Store::buffer);
  return found == stage.stores.end() ? nullptr : &*found;
}

// Runs `added` in the loops of `stage`, taking what that stage stores from registers.
bool share_loops(KernelProgram& program, Stage& stage, Stage added) {
  if (!std::ranges::equal(stage.loops, added.loops, {}, extent_of, extent_of)) return false;
  ir::Substitution renaming;
  for (std::size_t i = 0; i < stage.loops.size(); ++i) renaming[added.loops[i]] = stage.loops[i];
  substitute(program, added, renaming);

  bool is_ready = true;
  rewrite_values(added, [&](Expr expr) {
    const Store* store = expr.kind == Expr::Kind::load ? store_to(stage, expr.id) : nullptr;
    if (store == nullptr) return program.exprs.make(std::move(expr));
    is_ready &= !store->combine && store->address == expr.dim && !expr.is_indirect_load();
    return store->value;
  });
  if (is_ready) stage.stores.push_back(added.stores.front());
  return is_ready;
}

// Both nests have the same tile. Nothing if the member reads another tile's elements.
std::optional<Nest> append(KernelProgram& program, IntegerSets& sets, Nest group, Stage added) {
  std::size_t earliest = 0;
  for (const Expr* load : added.loads()) {
    for (std::size_t i = 0; i < group.stages.size(); ++i) {
      const Store* store = store_to(group.stages[i], load->id);
      if (store == nullptr) continue;
      if (!address_in_tile(program, sets, group.tile, *store, *load)) return std::nullopt;
      earliest = std::max(earliest, i);
    }
  }
  for (std::size_t i = earliest; i < group.stages.size(); ++i) {
    if (share_loops(program, group.stages[i], added)) return group;
  }
  group.stages.push_back(std::move(added));
  return group;
}

// Gives the stage indices of its own, so that transforming it leaves the others alone.
void rename_loops(KernelProgram& program, Stage& stage) {
  ir::Substitution renaming;
  for (Dim& loop : stage.loops) loop = renaming[loop] = program.new_index(extent_of(loop));
  substitute(program, stage, renaming);
}

}  // namespace

std::variant<Nest, Refusal> merge(KernelProgram& program, IntegerSets& sets, const Policy& policy,
                                  Nest group, Nest member, Anchor anchor) {
  Refusal refusal{"their reductions do not keep the same axes"};
  // The widest tile first. A reduction cannot give up any of the axes that it keeps.
  for (std::vector<Dim> tile = align(program, group, member, std::move(anchor));; tile.pop_back()) {
    const auto loses_axes = [&](const Nest& nest) { return nest.tile.size() > tile.size(); };
    if ((group.reduces() && loses_axes(group)) || (member.reduces() && loses_axes(member))) break;
    Nest first = group;
    Nest second = member;
    narrow_tile(first, tile);
    narrow_tile(second, tile);
    if (loses_axes(group)) {
      for (Stage& stage : first.stages) rename_loops(program, stage);
    }
    rename_loops(program, second.stages.front());

    if (auto merged = append(program, sets, first, second.stages.front())) {
      auto reason = policy.refusal(program, first, second, *merged);
      if (!reason) return *std::move(merged);
      return Refusal{*std::move(reason)};
    }
    refusal = {"it reads elements that other tiles compute"};
    if (tile.empty()) break;
  }
  return refusal;
}

}  // namespace canela::fusion
