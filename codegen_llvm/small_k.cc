#include "codegen_llvm/small_k.h"

#include <algorithm>

#include "fusion/kernel/contraction.h"
#include "fusion/transforms/hoist.h"

namespace canela::cpu {
namespace {

// On Zen 3 this schedule gains 2.5x over a GEMM at 8 terms, 1.3x at 24 and 5% at 128.
constexpr std::int64_t kMostSmallKTerms = 128;
// Those gains are as if a GEMM took this many more terms for each result.
constexpr double kTermsSaved = 9;
// All the weights are read for each few rows, from a near cache. On Zen 5, 64 by 256 of them still
// gain 13% over a GEMM.
constexpr std::int64_t kMostSmallKWeightVectors = 1024;
// Rows that do not fill a block are summed one at a time, which takes four times as long.
constexpr double kFewestSmallKRows = 48;
// A longer epilogue is repeated for too few rows to hide the latency of a multiply-add.
constexpr std::int64_t kCostliestSmallK = 100;

bool runs_along(const Dim& address, const Dim& column) {
  return constant_stride(address, column).value_or(-1) == (contains(address, column) ? 1 : 0);
}

bool has_small_k(const KernelProgram& program, const Target& target, const Nest& nest,
                 const Product& product) {
  const auto terms = trip_count(product.depth()).as_constant();
  const auto columns = extent_of(product.column).as_constant();
  if (!terms || !columns || *terms > kMostSmallKTerms ||
      *terms * *columns > kMostSmallKWeightVectors * target.lanes() || product.left->dtype != f32 ||
      product.left_in_place != product.left || product.rows.empty() ||
      program.estimate(extent_of(product.rows.back())) < kFewestSmallKRows) {
    return false;
  }
  std::int64_t cost = 0;
  for (const Stage& stage : nest.stages) cost += cost_of(stage);
  return cost <= kCostliestSmallK && std::ranges::all_of(nest.stages, [&](const Stage& stage) {
           const auto is_dense = [&](const Store& store) {
             return runs_along(store.address, product.column);
           };
           const auto is_near = [&](const Expr* load) {
             return runs_along(load->dim, product.column);
           };
           return std::ranges::all_of(stage.stores, is_dense) &&
                  (stage.reduces() || std::ranges::all_of(stage.loads(), is_near));
         });
}

bool has_weights_in_order(const Product& product) {
  return is_plain_load(*product.right) && constant_stride(product.right->dim, product.column) == 1;
}

}  // namespace

bool prepare_small_k(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                     Nest& nest, const Product& product) {
  if (!has_small_k(program, target, nest, product) || has_weights_in_order(product)) return false;
  const std::vector<Dim> outer = joined(used_by(product.right, product.batch), product.depth());
  const Expr* weights = hoist(program, kernel, joined(outer, {product.column}), product.right);
  nest.stages.front().stores.front().value =
      program.exprs.apply(ir::OpKind::prim_mul, f32, {product.left, weights});
  return true;
}

std::optional<Candidate> small_k_candidate(const KernelProgram& program, const Target& target,
                                           const Nest& nest, const Product& product) {
  if (!has_small_k(program, target, nest, product) || !has_weights_in_order(product))
    return std::nullopt;
  const double terms = program.estimate_trips(product.depth());
  return Candidate{schedule_of(Schedule::Kind::small_k, nest, product),
                   product.cost * terms / (terms + kTermsSaved)};
}

VectorNest apply_small_k(const Target& target, const Nest& nest, const Product& product) {
  const bool fills_pairs =
      divide_exactly(extent_of(product.column), std::int64_t{2} * target.lanes()).has_value();
  VectorNest vectorized{Schedule::Kind::window, nest,
                        Window{.lane = product.column,
                               .across = product.rows.back(),
                               .vectors = fills_pairs ? 2 : 1,
                               .is_product = true}};
  vectorized.nest.stages.front().loops = product.depth();
  // With one vector, each multiply-add would wait for a load of its own.
  if (!fills_pairs)
    vectorized.window->sliding = sliding_loop(nest.stages.front(), product.rows.back());
  return vectorized;
}

}  // namespace canela::cpu
