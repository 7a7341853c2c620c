#include "codegen_llvm/schedule/window.h"

#include <algorithm>
#include <ranges>

#include "codegen_llvm/schedule/vectorize.h"
#include "fusion/kernel/accesses.h"
#include "fusion/transforms/hoist.h"
#include "fusion/transforms/loop_transforms.h"
#include "ir/reduction.h"

namespace canela::cpu {
namespace {

// One accumulator takes all the terms. A contraction may have more, as an FMA rounds only once.
constexpr std::int64_t kMaxTerms = 256;
constexpr std::int64_t kMaxProducts = 1024;
// A row of weights stays in registers beside the accumulators.
constexpr std::int64_t kMaxUnrolledWeights = 7;
constexpr std::int64_t kMaxUnrolled = 13;
// Half of the widest vector.
constexpr int kMaxRepeats = 8;
// Up to here a GEMM of one group has a single vector of columns, and waits for its loads.
constexpr std::int64_t kLargestGroup = 16;

std::vector<const Expr*> loads_along(const Stage& stage, const Dim& index) {
  std::vector<const Expr*> loads = stage.loads();
  std::erase_if(loads, [&](const Expr* load) { return !contains(load->dim, index); });
  return loads;
}

// The tile index along which the last results are `stride` apart.
std::optional<Dim> index_with_stride(const Nest& nest, std::int64_t stride) {
  return fusion::index_moving(nest.stages.back().stores.back().address, nest.tile, stride);
}

// The innermost tile index beside the lanes, preferably one along which the weights stay the same.
Dim choose_across(const Nest& nest, const Dim& lane) {
  std::vector<Dim> candidates = nest.tile;
  std::erase(candidates, lane);
  const auto factors = nest.stages.front().stores.front().factors();
  for (const Dim& index : std::views::reverse(candidates)) {
    if (!std::ranges::all_of(factors, [&](const Expr* x) { return varies(*x, index); })) {
      return index;
    }
  }
  return candidates.back();
}

// Whether steps along the two indices can reach the same element within one window.
bool overlaps(const Expr& load, const Dim& across, const Dim& loop) {
  const auto step = coefficient(load.dim, across);
  const auto dilation = coefficient(load.dim, loop);
  if (!step || !dilation || *step == 0) return false;
  for (std::int64_t k = 1; k < extent_of(loop).constant_term(); ++k) {
    const auto neighbour = divide_exactly(*dilation * k, *step).value_or(0).as_constant();
    if (neighbour && *neighbour != 0 && std::abs(*neighbour) <= kMaxShuffledStride) return true;
  }
  return false;
}

std::optional<Dim> overlapping_loop(const Stage& stage, const Dim& across) {
  std::optional<Dim> found;
  for (const Expr* load : loads_along(stage, across)) {
    for (const Dim& loop : stage.loops) {
      if (overlaps(*load, across, loop)) found = loop;
    }
  }
  return found;
}

std::optional<Dim> if_unrollable(const Store& store, const std::optional<Dim>& loop) {
  const std::int64_t longest = store.contracts ? kMaxUnrolledWeights : kMaxUnrolled;
  return loop && extent_of(*loop).constant_term() <= longest ? loop : std::nullopt;
}

int repeats_of(const Expr& load, const Dim& lane) {
  for (int repeats = 2; repeats <= kMaxRepeats; ++repeats) {
    const int step = step_of_repeats(load.dim, lane, repeats);
    // A whole group is loaded at once, so all its members must be there to read.
    const auto member = step > 1 ? member_of_group(load.dim, lane, repeats) : std::nullopt;
    const bool is_whole = step == 1 || (member && !varies(*load.guard(), *member));
    if (is_whole && divide_exactly(extent_of(lane), repeats)) return repeats;
  }
  return 1;
}

bool is_per_channel_product(const Store& store, const Window& window) {
  const auto factors = store.factors();
  return store.contracts &&
         std::ranges::all_of(factors, [&](const Expr* x) { return varies(*x, window.lane); }) &&
         !std::ranges::all_of(factors, [&](const Expr* x) { return varies(*x, window.across); });
}

// Lanes that all read one input are the copies that a channel multiplier makes of it, or the
// results of a small group with as many inputs. Otherwise they are a product of matrices.
std::optional<Dim> multiplied_channel(const Nest& nest, const Window& window) {
  const auto copies = extent_of(window.lane).as_constant();
  const auto channel = copies ? index_with_stride(nest, *copies) : std::nullopt;
  const auto is_contiguous = [&](const Expr* load) {
    const auto stride = constant_stride(load->dim, *channel);
    return stride == 1 ||
           (stride == copies && *copies <= kLargestGroup && extent_of(*channel) != 1 &&
            member_of_group(load->dim, *channel, static_cast<int>(*copies)));
  };
  const bool is_depthwise =
      channel && channel != window.across &&
      std::ranges::all_of(loads_along(nest.stages.front(), window.across), is_contiguous);
  return is_depthwise ? channel : std::nullopt;
}

// Whether the input serves several results that differ in their weights.
bool is_matrix_product(const Nest& nest, const Window& window) {
  for (const Expr* factor : nest.stages.front().stores.front().factors()) {
    if (!varies(*factor, window.across)) continue;
    for (const Dim& index : nest.tile) {
      if (varies(*factor, index) || (index == window.lane && multiplied_channel(nest, window)))
        continue;
      return true;
    }
  }
  return false;
}

// With a small channel multiplier, the lanes run over the channels and their copies as one.
void merge_copies(KernelProgram& program, const Target& target, Nest& nest, const Window& window) {
  const auto channel = multiplied_channel(nest, window);
  const std::int64_t copies = extent_of(window.lane).constant_term();
  if (!channel || copies > lanes_of_window(nest, target) / 2) return;
  const Dim merged = program.new_index(extent_of(*channel) * copies);
  Nest candidate = nest;
  replace_index(program, candidate, *channel, floor_div(merged, copies), {});
  replace_index(program, candidate, window.lane, mod(merged, copies), {merged});
  const auto found = find_window(candidate);
  if (found && found->repeats == copies) nest = std::move(candidate);
}

// Fills in a window, given its `lane` and `across`. Fails if the nest does not vectorize along that
// lane, or is no window at all.
std::optional<Window> completed(const Nest& nest, Window window) {
  const Stage& stage = nest.stages.front();
  const Store& store = stage.stores.front();
  if (is_matrix_product(nest, window)) return std::nullopt;
  for (const Expr* load : loads_along(stage, window.across)) {
    const std::int64_t stride = constant_stride(load->dim, window.lane).value_or(-1);
    const int repeats = repeats_of(*load, window.lane);
    const bool is_near = repeats > 1 || (stride >= 0 && stride <= kMaxShuffledStride);
    if (!is_near || varies(*load->offset(), window.lane)) return std::nullopt;
    window.repeats = std::max(window.repeats, repeats);
  }
  window.sliding = overlapping_loop(stage, window.across);
  const bool is_padded = std::ranges::any_of(padding_conditions(store), [&](const Dim& condition) {
    return std::ranges::any_of(stage.loops,
                               [&](const Dim& loop) { return contains(condition, loop); });
  });
  if (!window.sliding && !is_padded && !is_per_channel_product(store, window)) return std::nullopt;
  window.sliding = if_unrollable(store, window.sliding);
  return window;
}

void hoist_weights(KernelProgram& program, fusion::Kernel& kernel, Nest& nest,
                   const Window& window) {
  Stage& stage = nest.stages.front();
  Store& store = stage.stores.front();
  std::vector<const Expr*> factors = store.factors();
  for (const Expr*& factor : factors) {
    const bool is_ready =
        factor->kind == Expr::Kind::constant ||
        (factor->kind == Expr::Kind::load &&
         (!varies(*factor, window.lane) || constant_stride(factor->dim, window.lane) == 1));
    if (is_ready || varies(*factor, window.across)) continue;
    std::vector<Dim> indices = nest.tile;
    std::erase(indices, window.lane);
    indices.insert(indices.end(), stage.loops.begin(), stage.loops.end());
    indices.push_back(window.lane);
    std::erase_if(indices, [&](const Dim& index) { return !varies(*factor, index); });
    factor = hoist(program, kernel, indices, factor);
  }
  store.value = program.exprs.apply(ir::OpKind::prim_mul, store.value->dtype, factors);
}

}  // namespace

std::vector<Dim> padding_conditions(const Store& store) {
  std::vector<Dim> conditions;
  for (const Expr* factor : store.factors()) {
    // Widening a half type changes neither zero nor an infinity.
    const bool widens = factor->is_apply(ir::OpKind::prim_cast) &&
                        ir::is_half(factor->operands[0]->dtype) && factor->dtype == f32;
    if (widens) factor = factor->operands[0];
    while (factor->is_apply(ir::OpKind::prim_select)) {
      const Expr& fill = *factor->operands[2];
      if (fill.kind != Expr::Kind::constant ||
          fill.value != ir::identity_of(*store.combine, fill.dtype)) {
        break;
      }
      std::ranges::move(implied_by(factor->operands[0]), std::back_inserter(conditions));
      factor = factor->operands[1];
    }
  }
  return conditions;
}

std::optional<Dim> sliding_loop(const Stage& stage, const Dim& across) {
  return if_unrollable(stage.stores.front(), overlapping_loop(stage, across));
}

int lanes_of_window(const Nest& nest, const Target& target) {
  const bool is_wide = size_of(nest.stages.front().stores.front().value->dtype) > size_of(f32);
  return is_wide ? target.lanes() / 2 : target.lanes();
}

std::optional<Window> find_window(const Nest& nest) {
  const Stage& stage = nest.stages.front();
  if (nest.tile.size() < 2 || stage.stores.size() != 1 || !is_splittable(nest)) return std::nullopt;
  const std::int64_t most = stage.stores.front().contracts ? kMaxProducts : kMaxTerms;
  const auto along = index_with_stride(nest, 1);
  if (!along || trip_count(stage.loops).as_constant().value_or(most + 1) > most) {
    return std::nullopt;
  }
  if (auto window = completed(nest, {*along, choose_across(nest, *along)})) return window;
  const auto loads = loads_along(stage, *along);
  for (std::int64_t stride = 1; stride <= kMaxShuffledStride && !loads.empty(); ++stride) {
    for (const Dim& lane : nest.tile) {
      if (lane == *along || constant_stride(loads.front()->dim, lane) != stride) continue;
      return completed(nest, {.lane = lane, .across = *along, .is_transposed = true});
    }
  }
  return std::nullopt;
}

void prepare_window(KernelProgram& program, const Target& target, fusion::Kernel& kernel,
                    Nest& nest, const Window& window) {
  if (nest.stages.front().stores.front().factors().size() != 2) return;
  merge_copies(program, target, nest, window);
  hoist_weights(program, kernel, nest, *find_window(nest));
}

}  // namespace canela::cpu
