// Reshapes the columns of a product, so that they fill the register tiles.
#include "codegen_llvm/passes.h"

#include <algorithm>

#include "codegen_llvm/schedule/window.h"
#include "fusion/kernel/contraction.h"
#include "fusion/transforms/hoist.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::cpu {
namespace {

// Weights are copied into a new order only for so many rows.
constexpr double kFewestRowsOfMerged = 64;
// The columns that are read in place are a multiple of this many vectors.
constexpr std::int64_t kStreamedVectors = 4;

bool are_short_columns(const KernelProgram& program, const Target& target, const Expr* factor,
                       const std::vector<Dim>& columns, const std::vector<Dim>& indices) {
  const auto is_short = [&](const Dim& column) {
    return varies(*factor, column) &&
           extent_of(column).as_constant().value_or(target.lanes()) < target.lanes();
  };
  const bool is_weight =
      is_compile_time(program, indices, factor) ||
      (is_plain_load(*factor) && program.buffers[factor->id].size == trip_count(indices));
  return columns.size() > 1 && std::ranges::all_of(columns, is_short) && is_weight;
}

// Makes one index of the columns. False unless every access walks them as one.
bool merge(KernelProgram& program, Nest& nest, const std::vector<Dim>& columns) {
  Nest merged = nest;
  merged.tile = joined(without(nest.tile, columns), {program.new_index(trip_count(columns))});
  for (Stage& stage : merged.stages) {
    substitute(program, stage, fusion::positions_at(columns, merged.tile.back()));
    const auto is_affine = [&](const Dim& dim) {
      return coefficient(dim, merged.tile.back()).has_value();
    };
    if (!std::ranges::all_of(dims_of(stage), is_affine)) return false;
  }
  nest = std::move(merged);
  return true;
}

// Stores the bare sums, and returns the nest that runs the epilogue on them.
Nest split_off_epilogue(KernelProgram& program, Nest& nest, const std::vector<Dim>& columns,
                        const Dim& stored) {
  separate_epilogue(program, nest);
  const BufferId local = nest.stages.front().stores.front().buffer;
  const DType dtype = program.buffers[local].dtype;
  const BufferId sums = program.add_buffer({Buffer::Kind::temporary, dtype, trip_count(nest.tile)});
  const Dim address = dense_address(joined(without(nest.tile, columns), columns));
  Nest epilogue{nest.tile, {nest.stages.back()}};
  rewrite_values(epilogue.stages.front(), [&](Expr expr) {
    const bool is_sum = expr.kind == Expr::Kind::load && expr.id == local;
    return is_sum ? program.exprs.load(sums, dtype, address) : program.exprs.make(std::move(expr));
  });
  nest.stages.back() = {{}, {{sums, address, program.exprs.load(local, dtype, 0)}}};
  std::ranges::sort(epilogue.tile, std::greater{}, [&](const Dim& index) {
    return program.estimate(coefficient(stored, index).value_or(0));
  });
  coalesce(program, epilogue);
  return epilogue;
}

}  // namespace

bool merge_columns(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                   Nest& nest) {
  const auto contraction = as_contraction(nest);
  if (!contraction || find_window(nest)) return false;
  for (const std::size_t side : {1, 0}) {
    const Expr* weight = contraction->factors[side];
    std::vector<Dim> columns = contraction->own(side);
    std::ranges::sort(columns, std::greater{}, [&](const Dim& column) {
      return program.estimate(coefficient(contraction->stored, column).value_or(0));
    });
    const std::vector<Dim> indices =
        joined(used_by(weight, joined(without(nest.tile, columns), contraction->depth)), columns);
    if (!are_short_columns(program, target, weight, columns, indices) ||
        program.estimate_trips(contraction->own(1 - side)) < kFewestRowsOfMerged) {
      continue;
    }
    const auto product = as_product(program, target, nest);
    if (product && product->right != weight) continue;

    std::vector<const Expr*> factors(contraction->factors.begin(), contraction->factors.end());
    factors[side] = hoist(program, kernel, indices, weight);
    nest.stages.front().stores.front().value =
        program.exprs.apply(ir::OpKind::prim_mul, weight->dtype, factors);
    if (merge(program, nest, columns)) return false;
    kernel.finish.push_back(split_off_epilogue(program, nest, columns, contraction->stored));
    merge(program, nest, columns);
    return true;
  }
  return false;
}

void separate_ragged_columns(KernelProgram& program, const Target& target, fusion::Kernel& kernel) {
  if (kernel.nests.size() != 1) return;
  const Nest nest = kernel.nests.front();
  const std::vector<Product> products = products_of(program, target, nest);
  const auto product = std::ranges::find_if(products, &Product::may_stream_right);
  if (product == products.end()) return;
  const Dim& extent = extent_of(product->column);
  const std::int64_t unit = kStreamedVectors * target.lanes_of(product->right->dtype);
  if (divide_exactly(extent, unit) || program.estimate(extent) < 2.0 * unit) return;

  const Dim whole = floor_div(extent, unit) * unit;
  kernel.nests.clear();
  for (const auto& [start, count] : {std::pair(Dim(0), whole), std::pair(whole, extent - whole)}) {
    const Dim column = program.new_index(count);
    replace_index(program, kernel.nests.emplace_back(nest), product->column, start + column,
                  {column});
  }
}

}  // namespace canela::cpu
