// Causal attention hides the later keys from each query, with scores of -inf. A band of queries
// therefore needs only a prefix of the keys, in all three of its nests: the scores, the softmax
// and the sum of values. This proves that from the expressions, so it serves any spelling.
#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "fusion/kernel/contraction.h"
#include "fusion/kernel/indices.h"
#include "fusion/transforms/loop_transforms.h"
#include "fusion/transforms/passes.h"
#include "ir/interpreter/scalar_eval.h"

namespace canela::fusion {
namespace {

using ir::OpKind;

// A softmax keeps its exponents above this. The weight that leaves is far below rounding.
constexpr double kNegligibleExponent = -64;

// What an expression is known to be at the hidden keys.
enum class Known : std::uint8_t { nothing, minus_infinity, negligible_exponent, zero };

// As `as_dim`, and also through sums and differences.
std::optional<Dim> sum_as_dim(const Expr& expr) {
  if (expr.kind != Expr::Kind::apply || expr.dtype != i64) return as_dim(expr);
  const bool adds = expr.is_apply(OpKind::prim_add);
  if (!adds && !expr.is_apply(OpKind::prim_sub)) return std::nullopt;
  const auto x = sum_as_dim(*expr.operands[0]);
  const auto y = x ? sum_as_dim(*expr.operands[1]) : std::nullopt;
  return y ? std::optional(adds ? *x + *y : *x - *y) : std::nullopt;
}

// The dim that is at least 0 just where the comparison holds.
std::optional<Dim> margin_of(const Expr& condition) {
  if (condition.kind == Expr::Kind::nonnegative) return condition.dim;
  const bool is_strict = condition.is_apply(OpKind::prim_lt);
  if (!is_strict && !condition.is_apply(OpKind::prim_le)) return std::nullopt;
  const auto low = sum_as_dim(*condition.operands[0]);
  const auto high = sum_as_dim(*condition.operands[1]);
  return low && high ? std::optional(*high - *low - (is_strict ? 1 : 0)) : std::nullopt;
}

// A comparison that has one outcome for all of a band's queries, from some key on.
struct Horizon {
  Dim first_key;
  bool outcome;
};

std::optional<Horizon> horizon_of(const Expr& condition, const Dim& key, const Nest& nest,
                                  const Bands& bands) {
  const auto margin = margin_of(condition);
  const auto slope = margin ? constant_stride(*margin, key) : std::nullopt;
  if (slope != 1 && slope != -1) return std::nullopt;
  Dim first = slope == 1 ? key - *margin : *margin + key + 1;
  for (const Dim& query : without(nest.tile, {key})) {
    if (constant_stride(first, query).value_or(-1) < 0) return std::nullopt;
    first = substitute(first, {{query, extent_of(query) - 1}});
  }
  const bool follows_band =
      first.has_index() && !substitute(first, at_zero(bands.indices)).has_index();
  return follows_band ? std::optional<Horizon>({first, slope == 1}) : std::nullopt;
}

std::optional<ir::Scalar> folded(const Expr& expr) {
  const bool may_fail = expr.op == OpKind::prim_div || expr.op == OpKind::prim_rem;
  if (expr.kind != Expr::Kind::apply || expr.op == OpKind::prim_select || may_fail)
    return std::nullopt;
  std::vector<ir::Scalar> values;
  for (const Expr* operand : expr.operands) {
    if (operand->kind != Expr::Kind::constant) return std::nullopt;
    values.push_back(operand->value);
  }
  if (expr.op == OpKind::prim_cast) return ir::convert(values.front(), expr.dtype);
  return ir::apply(expr.op, expr.operands.front()->dtype, values);
}

// A mask that follows from indices alone is often stored, for several layers to share.
class MaskInliner {
 public:
  explicit MaskInliner(KernelProgram& program) : program_(program) {
    for (const Nest& nest : program.setup) add(nest);
    for (const Kernel& kernel : program.kernels) {
      for (const std::vector<Nest>* step : kernel.steps())
        std::ranges::for_each(*step, [&](const Nest& nest) { add(nest); });
    }
  }

  const Expr* operator()(const Expr* value) const {
    return Rewriter([&](Expr expr) {
      const auto mask = expr.kind == Expr::Kind::load ? masks_.find(expr.id) : masks_.end();
      if (mask == masks_.end() || !is_plain_load(expr)) return program_.exprs.make(std::move(expr));
      const auto& [indices, stored] = mask->second;
      return substitute(program_.exprs, stored, positions_at(indices, expr.dim));
    })(value);
  }

 private:
  void add(const Nest& nest) {
    const Stage& stage = nest.stages.front();
    for (const Store& store : stage.stores) {
      const Buffer& buffer = program_.buffers[store.buffer];
      if (stage.loops.empty() && loads_under(store.value).empty() && !buffer.is_private() &&
          buffer.size == trip_count(nest.tile) && store.address == dense_address(nest.tile)) {
        masks_[store.buffer] = {nest.tile, store.value};
      }
    }
  }

  KernelProgram& program_;
  std::unordered_map<BufferId, std::pair<std::vector<Dim>, const Expr*>> masks_;
};

// Tries to leave out the keys from `first_hidden` on, starting with the scores of one nest.
class HiddenKeys {
 public:
  HiddenKeys(KernelProgram& program, Kernel& kernel, const MaskInliner& inlined, std::size_t first,
             Dim first_hidden)
      : program_(program),
        kernel_(kernel),
        inlined_(inlined),
        first_(first),
        key_(kernel.nests[first].tile.back()),
        first_hidden_(std::move(first_hidden)) {}

  bool skip() {
    std::vector<Nest>& nests = kernel_.nests;
    std::vector<std::vector<Dim>> loops(nests.size());
    // The product's own sum is over another axis than the keys.
    Store scores = nests[first_].stages.back().stores.back();
    scores.combine.reset();
    if (!absorbs(nests[first_], scores, key_)) return false;
    loops[first_] = {key_};
    for (std::size_t i = first_ + 1; i < nests.size(); ++i) {
      if (!add_loops(nests[i], loops[i])) return false;
    }
    // One key stays, so that a query that sees none still gets its NaN.
    const Dim length = min(max(first_hidden_, 1), extent_of(key_));
    for (std::size_t i = first_; i < nests.size(); ++i) {
      for (const Dim& loop : loops[i]) {
        const Dim shorter = program_.new_index(length);
        replace_index(program_, nests[i], loop, shorter, {shorter});
      }
    }
    return true;
  }

 private:
  // Deciding the comparisons lets the mask's own arithmetic fold to a constant.
  const Expr* at_hidden_keys(const Nest& nest, const Expr* value, const Dim& key) const {
    return Rewriter([&](Expr expr) {
      const auto horizon = horizon_of(expr, key, nest, kernel_.bands);
      if (horizon && horizon->first_key == first_hidden_)
        return program_.exprs.truth(horizon->outcome);
      if (const auto number = folded(expr)) return program_.exprs.constant(*number, expr.dtype);
      return program_.exprs.make(std::move(expr));
    })(inlined_(value));
  }

  // Finds the nest's loops over keys. False unless their hidden iterations change no result.
  bool add_loops(const Nest& nest, std::vector<Dim>& loops) {
    for (const Stage& stage : nest.stages) {
      std::optional<Dim> loop;
      for (const Expr* load : stage.loads()) {
        if (!buffers_.contains(load->id)) continue;
        if (stage.loops.size() != 1 || !is_plain_load(*load) ||
            !is_row(load->dim, stage.loops.front()))
          return false;
        loop = stage.loops.front();
      }
      if (!loop) continue;
      if (!std::ranges::all_of(stage.stores,
                               [&](const Store& s) { return absorbs(nest, s, *loop); }))
        return false;
      const auto has_it = [&](const Stage& other) { return includes(other.loops, *loop); };
      if (std::ranges::count_if(nest.stages, has_it) > 1) return false;
      loops.push_back(*loop);
    }
    return true;
  }

  bool is_row(const Dim& address, const Dim& loop) const {
    return extent_of(loop) == extent_of(key_) && constant_stride(address, loop) == 1 &&
           divide_exactly(address - loop, extent_of(key_));
  }

  // Whether the hidden keys add nothing to a reduction, or go only to a row of the band's own.
  bool absorbs(const Nest& nest, const Store& store, const Dim& loop) {
    const Known value = known(at_hidden_keys(nest, store.value, loop));
    if (store.combine == OpKind::prim_max) {
      maxima_.insert(store.buffer);
      return value == Known::minus_infinity;
    }
    if (store.combine) return store.combine == OpKind::prim_add && value == Known::zero;
    buffers_[store.buffer] = value;
    return program_.buffers[store.buffer].is_private() && is_row(store.address, loop);
  }

  // Whether it is `max(score - largest, floor)`. The floor's weight is negligible only because the
  // largest score's is 1.
  bool is_floor_of_softmax(const Expr& maximum) const {
    const Expr& shifted = *maximum.operands[0];
    const Expr& floor = *maximum.operands[1];
    return floor.kind == Expr::Kind::constant &&
           ir::as_double(floor.value) <= kNegligibleExponent &&
           shifted.is_apply(OpKind::prim_sub) && shifted.operands[1]->kind == Expr::Kind::load &&
           maxima_.contains(shifted.operands[1]->id);
  }

  Known known(const Expr* root) const {
    std::unordered_map<const Expr*, Known> found;
    for (const Expr* expr : post_order({&root, 1})) found[expr] = known(*expr, found);
    return found[root];
  }

  // The other operand is taken to be finite. If it is a row's maximum or sum and is not, the
  // visible keys spoil the row too. If it belongs to a hidden key, it is rightly left out.
  Known known(const Expr& expr, std::unordered_map<const Expr*, Known>& found) const {
    if (expr.kind == Expr::Kind::load)
      return buffers_.contains(expr.id) ? buffers_.at(expr.id) : Known::nothing;
    if (expr.kind == Expr::Kind::constant)
      return ir::as_double(expr.value) == -HUGE_VAL ? Known::minus_infinity : Known::nothing;
    if (expr.kind != Expr::Kind::apply || !ir::is_float(expr.dtype)) return Known::nothing;
    const Known x = found[expr.operands.front()];
    const Known y = found[expr.operands.back()];
    const auto either = [&](Known wanted) {
      return x == wanted || y == wanted ? wanted : Known::nothing;
    };
    switch (expr.op) {
      case OpKind::prim_cast:
        return x;
      case OpKind::prim_add:
        return either(Known::minus_infinity);
      case OpKind::prim_sub:
        return x == Known::minus_infinity ? x : Known::nothing;
      case OpKind::prim_mul:
        return either(Known::zero);
      case OpKind::prim_max:
        return x == Known::minus_infinity && is_floor_of_softmax(expr) ? Known::negligible_exponent
                                                                       : Known::nothing;
      case OpKind::prim_exp:
        return x == Known::minus_infinity || x == Known::negligible_exponent ? Known::zero
                                                                             : Known::nothing;
      default:
        return Known::nothing;
    }
  }

  KernelProgram& program_;
  Kernel& kernel_;
  const MaskInliner& inlined_;
  const std::size_t first_;
  const Dim key_;
  const Dim first_hidden_;
  // The buffers whose hidden keys are no longer stored, and what those would have been.
  std::unordered_map<BufferId, Known> buffers_;
  // The buffers that hold a row's largest score.
  std::unordered_set<BufferId> maxima_;
};

// The keys that the chain's comparisons suggest as the first hidden one.
std::vector<Dim> horizons_in(const Kernel& kernel, const MaskInliner& inlined) {
  std::vector<Dim> found;
  for (const Nest& nest : kernel.nests) {
    for (const Stage& stage : nest.stages) {
      const std::vector<Dim> indices = joined(nest.tile, stage.loops);
      const Expr* value = inlined(stage.stores.back().value);
      for (const Expr* part : post_order({&value, 1})) {
        const auto horizon =
            indices.empty() ? std::nullopt : horizon_of(*part, indices.back(), nest, kernel.bands);
        if (horizon && !includes(found, horizon->first_key)) found.push_back(horizon->first_key);
      }
    }
  }
  return found;
}

// Whether the nest is a product that gives one buffer and nothing else.
bool may_give_scores(const KernelProgram& program, const Nest& nest) {
  const Store& last = nest.stages.back().stores.back();
  return nest.contracts() && !nest.tile.empty() &&
         std::ranges::all_of(nest.stored(), [&](BufferId id) {
           return id == last.buffer || program.buffers[id].kind == Buffer::Kind::local;
         });
}

void skip_in_chain(KernelProgram& program, Kernel& kernel, const MaskInliner& inlined) {
  for (const Dim& first_hidden : horizons_in(kernel, inlined)) {
    for (std::size_t i = 0; i < kernel.nests.size(); ++i) {
      if (may_give_scores(program, kernel.nests[i]) &&
          HiddenKeys(program, kernel, inlined, i, first_hidden).skip())
        return;
    }
  }
}

}  // namespace

void skip_hidden_keys(KernelProgram& program) {
  if (std::ranges::none_of(program.kernels, &Kernel::is_chain)) return;
  const MaskInliner inlined(program);
  for (Kernel& kernel : program.kernels) {
    if (kernel.is_chain()) skip_in_chain(program, kernel, inlined);
  }
}

}  // namespace canela::fusion
