#include "fusion/transforms/loop_transforms.h"

#include <algorithm>

#include "fusion/grouping/locality.h"
#include "fusion/kernel/indices.h"

namespace canela::fusion {
namespace {

bool replace_in(std::vector<Dim>& loops, const Dim& index, const std::vector<Dim>& indices) {
  const auto found = std::ranges::find(loops, index);
  if (found == loops.end()) return false;
  loops.insert(loops.erase(found), indices.begin(), indices.end());
  return true;
}

// Whether it is the nest's own, unlike that of a band, and no extent depends on it, as on a
// chunk's.
bool is_free(const Nest& nest, const Dim& index) {
  std::vector<Dim> all = nest.tile;
  for (const Stage& stage : nest.stages) all = joined(std::move(all), stage.loops);
  return includes(all, index) && std::ranges::none_of(all, [&](const Dim& other) {
           return contains(extent_of(other), index);
         });
}

// An index, and an extent at which splitting it would simplify a division.
using SplitPoint = std::pair<Dim, Dim>;

std::vector<SplitPoint> split_points(const Nest& nest) {
  std::vector<SplitPoint> points;
  const auto inspect = [&](const ir::AtomRef& division) {
    if (division->kind != ir::Atom::Kind::floor_div || division->divisor.has_index()) return;
    for_each_atom(division->operand, [&](const ir::AtomRef& atom) {
      if (atom->kind != ir::Atom::Kind::index) return;
      const auto stride = fixed_stride(division->operand, Dim(atom));
      if (!stride) return;
      const auto period =
          divide_exactly(division->divisor, provably_nonnegative(*stride) ? *stride : -*stride);
      if (period) points.emplace_back(Dim(atom), *period);
    });
  };
  for (const Stage& stage : nest.stages) {
    for (const Dim& dim : dims_of(stage)) for_each_atom(dim, inspect);
  }
  return points;
}

bool walk_as_one(const std::vector<Dim>& dims, const Dim& outer, const Dim& inner) {
  return std::ranges::all_of(dims, [&](const Dim& dim) {
    const auto outer_stride = coefficient(dim, outer);
    const auto inner_stride = fixed_stride(dim, inner);
    return outer_stride && inner_stride && *outer_stride == *inner_stride * extent_of(inner);
  });
}

void coalesce_loops(KernelProgram& program, std::vector<Dim>& loops, std::span<Stage> stages) {
  for (std::size_t i = loops.size(); i-- > 1;) {
    const Dim outer = loops[i - 1];
    const Dim inner = loops[i];
    const auto agrees = [&](const Stage& stage) {
      return walk_as_one(dims_of(stage), outer, inner);
    };
    if (!std::ranges::all_of(stages, agrees)) continue;
    const Dim merged = program.new_index(extent_of(outer) * extent_of(inner));
    for (Stage& stage : stages) substitute(program, stage, {{outer, 0}, {inner, merged}});
    replace_in(loops, inner, {});
    replace_in(loops, outer, {merged});
  }
}

}  // namespace

void rewrite_values(Stage& stage, Rewriter::Rule rule) {
  Rewriter rewriter(std::move(rule));
  for (Store& store : stage.stores) store.value = rewriter(store.value);
}

void substitute(KernelProgram& program, Stage& stage, const ir::Substitution& substitution) {
  rewrite_values(stage, [&](Expr expr) {
    expr.dim = substitute(expr.dim, substitution);
    return program.exprs.make(std::move(expr));
  });
  for (Store& store : stage.stores) store.address = substitute(store.address, substitution);
}

void move_accesses(KernelProgram& program, Nest& nest, BufferId id,
                   const std::function<Dim(const Dim&)>& moved) {
  for (Stage& stage : nest.stages) {
    rewrite_values(stage, [&](Expr expr) {
      if (expr.kind == Expr::Kind::load && expr.id == id) expr.dim = moved(expr.dim);
      return program.exprs.make(std::move(expr));
    });
    for (Store& store : stage.stores) {
      if (store.buffer == id) store.address = moved(store.address);
    }
  }
}

std::vector<Dim> dims_of(const Stage& stage) {
  std::vector<Dim> dims;
  for (const Expr* expr : stage.expressions()) {
    if (expr->dim.has_index()) dims.push_back(expr->dim);
  }
  for (const Store& store : stage.stores) dims.push_back(store.address);
  return dims;
}

void replace_index(KernelProgram& program, Nest& nest, const Dim& index, const Dim& value,
                   const std::vector<Dim>& indices) {
  const ir::Substitution substitution{{index, value}};
  const Dim& old_index = substitution.begin()->first;  // `index` may live in a list that changes.
  const bool in_tile = replace_in(nest.tile, old_index, indices);
  for (Stage& stage : nest.stages) {
    if (in_tile || replace_in(stage.loops, old_index, indices)) {
      substitute(program, stage, substitution);
    }
  }
}

std::optional<Dim> split_index(KernelProgram& program, Nest& nest, const Dim& index,
                               const Dim& inner_extent) {
  const auto outer_extent = divide_exactly(extent_of(index), inner_extent);
  if (!is_free(nest, index) || !outer_extent || *outer_extent == 1 || inner_extent == 1 ||
      !provably_nonnegative(*outer_extent) || !provably_nonnegative(inner_extent)) {
    return std::nullopt;
  }
  const std::vector<Dim> parts{program.new_index(*outer_extent), program.new_index(inner_extent)};
  Dim value = dense_address(parts);
  replace_index(program, nest, index, value, parts);
  return value;
}

void remove_divisions(KernelProgram& program, Nest& nest) {
  const auto split = [&](const SplitPoint& point) {
    return split_index(program, nest, point.first, point.second).has_value();
  };
  while (std::ranges::any_of(split_points(nest), split)) {
  }
}

void coalesce(KernelProgram& program, Nest& nest) {
  coalesce_loops(program, nest.tile, nest.stages);
  for (Stage& stage : nest.stages) coalesce_loops(program, stage.loops, {&stage, 1});
}

void narrow_tile(Nest& nest, const std::vector<Dim>& tile) {
  const std::vector<Dim> dropped = without(nest.tile, tile);
  for (Stage& stage : nest.stages) {
    stage.loops.insert(stage.loops.begin(), dropped.begin(), dropped.end());
  }
  nest.tile = tile;
}

bool is_pointwise(const KernelProgram& program, const Nest& nest) {
  const auto is_local = [&](const Store& store) {
    return program.buffers[store.buffer].kind == Buffer::Kind::local;
  };
  return std::ranges::all_of(nest.stages, [&](const Stage& stage) {
    return stage.loops.empty() && std::ranges::none_of(stage.stores, is_local);
  });
}

bool is_splittable(const Nest& nest) {
  return nest.stages.front().reduces() &&
         std::all_of(nest.stages.begin() + 1, nest.stages.end(),
                     [](const Stage& stage) { return stage.loops.empty(); });
}

Nest split_reduction(KernelProgram& program, Nest& nest, const Dim& loop, const Dim& chunk_size) {
  // The trailing stages will run in other tiles.
  if (std::ranges::any_of(nest.stages.front().stores, [&](const Store& store) {
        return !store.combine && program.buffers[store.buffer].is_private();
      })) {
    repeat_locals(program, nest, nest.tile, Buffer::Kind::temporary);
  }
  const Dim& extent = extent_of(loop);
  const Dim chunk = program.new_index(ceil_div(extent, chunk_size));
  const Dim offset = program.new_index(min(chunk_size, extent - chunk * chunk_size));
  replace_index(program, nest, loop, chunk * chunk_size + offset, {offset});

  Nest finish = nest;
  finish.stages.front() = {{chunk}, {}};
  nest.stages.resize(1);
  nest.tile.insert(nest.tile.begin(), chunk);
  const Dim address = dense_address(nest.tile);
  for (Store& store : nest.stages.front().stores) {
    if (!store.combine) continue;
    const DType dtype = store.value->dtype;
    const BufferId partials =
        program.add_buffer({Buffer::Kind::temporary, dtype, trip_count(nest.tile)});
    finish.stages.front().stores.push_back(
        {store.buffer, store.address, program.exprs.load(partials, dtype, address), store.combine});
    store.buffer = partials;
    store.address = address;
  }
  return finish;
}

}  // namespace canela::fusion
