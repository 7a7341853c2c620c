// A block of neighbouring windows is reduced in registers, with each input loaded once for all the
// windows that it lies in. A branch skips each input that is padding, so one copy of the code
// serves the interior and every border, whether the sizes are constant or dynamic.
#include "codegen_llvm/emit/nest_loops.h"

#include <algorithm>
#include <cmath>

#include "codegen_llvm/schedule/vectorize.h"
#include "codegen_llvm/schedule/window.h"

namespace canela::cpu {
namespace {

using llvm::Value;
using Exprs = std::vector<const Expr*>;

// Two multiply-adds start in each cycle, and each takes four.
constexpr std::int64_t kMaxNeighbours = 8;
// A dynamic axis may be longer in a later call, so a short one does not shrink the block.
constexpr std::int64_t kLeastDynamicNeighbours = 7;
// Bounds the code that is repeated for each neighbour, in additions.
constexpr std::int64_t kMaxBlockCost = 640;
constexpr std::int64_t kVectorsPerItem = 256;
// Prefetching gains about 12% if the input exceeds the second-level cache, and else loses as much.
constexpr double kFarInputBytes = 512 << 10;
// The most inputs for each result that are prefetched, as with a stride of 2 along both axes.
constexpr double kMostPrefetched = 4;

// One neighbour's term at one tap of the sliding loop.
struct Term {
  std::int64_t neighbour;
  std::int64_t step;
};

// What some terms have in common: their factors that differ between neighbours.
struct Input {
  Exprs factors;
  /// The input is read if all of these are at least 0.
  std::vector<Dim> conditions;
  std::vector<Term> terms = {};
};

// The conditions that neither always hold nor follow from another.
std::vector<Dim> strongest(const std::vector<Dim>& conditions) {
  std::vector<Dim> kept;
  for (const Dim& condition : conditions) {
    const auto is_stronger = [&](const Dim& x) { return provably_nonnegative(condition - x); };
    if (is_stronger(0) || std::ranges::any_of(kept, is_stronger)) continue;
    std::erase_if(kept, [&](const Dim& x) { return provably_nonnegative(x - condition); });
    kept.push_back(condition);
  }
  return kept;
}

class WindowLoops {
 public:
  WindowLoops(Frame& frame, const Nest& nest, const Window& window)
      : frame_(frame),
        builder_(frame.builder()),
        loops_(frame.loops()),
        stages_(frame.stages()),
        nest_(nest),
        window_(window),
        store_(nest.stages.front().stores.front()),
        width_(lanes_of_window(nest, frame.target()) * window.vectors),
        neighbours_(count_neighbours()),
        block_(Dim::index(-1, ceil_div(extent_of(window.across), neighbours_))),
        first_(extent_of(block_) == 1 ? 0 : block_ * neighbours_) {
    for (const Dim& condition : padding_conditions(store_)) {
      if (!contains(condition, window.lane)) {
        (is_unrolled(condition) ? input_conditions_ : row_conditions_).push_back(condition);
      } else if (!is_unrolled(condition) && constant_stride(condition, window.lane)) {
        lane_conditions_.push_back(condition);
      }
    }
  }

  void emit(WorkItems& items) {
    for (const BufferId id : nest_.buffers()) {
      if (frame_.program().buffers[id].kind != Buffer::Kind::local) continue;
      frame_.reserve(id, std::max<int>(width_, kMaxNeighbours), 0);
      stages_.array(id).is_per_lane = true;
    }
    std::vector<Dim> outer = nest_.tile;
    std::erase(outer, window_.lane);
    std::erase(outer, window_.across);
    outer.push_back(block_);

    // The last run of lanes takes the rest too, so that none is shorter than a vector.
    const Dim& extent = extent_of(window_.lane);
    const std::int64_t length = kVectorsPerItem * lanes_per_vector();
    const Dim runs = max(floor_div(extent, length), min(extent, 1));
    if (runs == 1) {
      return items.one_by_one(outer, [&] { run_lanes(builder_.getInt64(0), loops_.emit(extent)); });
    }
    items.in_runs(outer, runs, [&](Value* begin, Value* end) {
      const auto start = [&](Value* run) {
        return builder_.CreateMul(run, builder_.getInt64(length));
      };
      Value* is_last = builder_.CreateICmpEQ(end, loops_.emit(runs));
      run_lanes(start(begin), builder_.CreateSelect(is_last, loops_.emit(extent), start(end)));
    });
  }

 private:
  // As many neighbours as registers and compile time allow, in blocks of even size.
  std::int64_t count_neighbours() const {
    std::int64_t cost = 0;
    for (const Stage& stage : nest_.stages) cost += cost_of(stage);
    // The weights take as many registers as a neighbour does, and so may an input.
    const std::int64_t room = frame_.target().registers / window_.vectors - 2;
    const std::int64_t most =
        std::clamp<std::int64_t>(kMaxBlockCost / cost, 1, std::min(room, kMaxNeighbours));
    const Dim& extent = extent_of(window_.across);
    if (window_.is_transposed)
      return std::clamp<std::int64_t>(extent.as_constant().value_or(most), 1, most);
    const auto size = static_cast<std::int64_t>(std::min(frame_.program().estimate(extent), 1e6));
    const std::int64_t even = llvm::divideCeil(size, llvm::divideCeil(size, most));
    return extent.as_constant() ? even : std::min(std::max(even, kLeastDynamicNeighbours), most);
  }

  int lanes_per_vector() const { return width_ - width_ % period(); }
  int period() const { return window_.repeats <= width_ ? window_.repeats : 1; }

  bool is_unrolled(const Dim& dim) const {
    return contains(dim, window_.across) || (window_.sliding && contains(dim, *window_.sliding));
  }

  // At least 0 if the neighbour exists.
  Dim margin_of(std::int64_t neighbour) const {
    return neighbour == 0 || window_.is_product ? 0 : remaining() - 1 - neighbour;
  }

  Dim remaining() const { return extent_of(window_.across) - first_; }

  void when_all(
      const std::vector<Dim>& conditions, const std::function<void()>& body,
      const std::function<void()>& otherwise = [] {}) {
    Value* all = builder_.getTrue();
    for (const Dim& condition : strongest(conditions)) {
      if (provably_nonnegative(-1 - condition)) return otherwise();
      all = builder_.CreateAnd(loops_.nonnegative(condition, {}), all);
    }
    loops_.usually(all, body, otherwise);
  }

  // The last vector moves back to end with the lanes, and computes a few results a second time.
  void run_lanes(Value* begin, Value* end) {
    const Dim& extent = extent_of(window_.lane);
    const auto count = static_cast<int>(
        std::min<std::int64_t>(extent.as_constant().value_or(width_), lanes_per_vector()));
    if (count == 0) return;
    const auto each_vector = [&](void (WindowLoops::*reduce)(const Lanes&)) {
      Value* last = builder_.CreateSub(end, builder_.getInt64(count));
      loops_.range(begin, end, count, [&](Value* position) {
        loops_.bind(window_.lane,
                    divide_exactly(extent, count) ? position : loops_.smaller(position, last));
        (this->*reduce)({window_.lane, width_, count, nullptr, period()});
      });
    };
    if (window_.is_product) {
      return when_all(
          {remaining() - neighbours_}, [&] { each_vector(&WindowLoops::reduce_block); },
          [&] { each_vector(&WindowLoops::reduce_one_by_one); });
    }
    when_all(
        {extent - count}, [&] { each_vector(&WindowLoops::reduce_block); },
        [&] {
          loops_.bind(window_.lane, begin);
          reduce_one_by_one({window_.lane, width_, width_, end});
        });
  }

  void reduce_one_by_one(const Lanes& lanes) {
    Value* end =
        loops_.smaller(loops_.emit(first_ + neighbours_), loops_.emit(extent_of(window_.across)));
    loops_.range(loops_.emit(first_), end, 1, [&](Value* position) {
      loops_.bind(window_.across, position);
      stages_.emit_lanes(nest_.stages.front(), lanes, /*may_unroll=*/false);
      finish(lanes);
    });
  }

  void reduce_block(const Lanes& lanes) {
    totals_.clear();
    for (std::int64_t i = 0; i < neighbours_; ++i) {
      totals_.push_back(stages_.start(store_, lanes.width));
    }
    std::vector<Dim> rolled = nest_.stages.front().loops;
    if (window_.sliding) std::erase(rolled, *window_.sliding);
    loops_.each(rolled, [&] { when_all(row_conditions_, [&] { add_row(lanes); }); });

    if (window_.is_transposed) return finish_transposed(lanes);
    for (std::int64_t i = 0; i < neighbours_; ++i) {
      when_all({margin_of(i)}, [&] {
        loops_.fix(window_.across, first_ + i);
        stages_.store(store_, lanes, stages_.read(totals_[i]), totals_[i].dtype);
        finish(lanes);
      });
    }
    loops_.unfix(window_.across);
  }

  // The neighbours become the lanes, and what were the lanes are finished one at a time.
  void finish_transposed(const Lanes& lanes) {
    Vectors records;
    for (const auto& total : totals_) records.push_back(stages_.read(total));
    records.resize(kMaxNeighbours, records.back());
    llvm::Type* type =
        llvm::FixedVectorType::get(records[0]->getType()->getScalarType(), kMaxNeighbours);
    Value* rows = loops_.variable(llvm::ArrayType::get(type, lanes.count));
    for (int i = 0; i < lanes.count; ++i) {
      builder_.CreateStore(pick_field(builder_, records, lanes.width, i),
                           builder_.CreateConstGEP1_64(type, rows, i));
    }
    Value* first_lane = loops_.emit(window_.lane);
    loops_.bind(window_.across, loops_.emit(first_));
    const auto finish_rows = [&](const Lanes& row) {
      loops_.range(builder_.getInt64(0), builder_.getInt64(lanes.count), 1, [&](Value* i) {
        loops_.bind(window_.lane, builder_.CreateAdd(first_lane, i));
        Value* totals = builder_.CreateLoad(type, builder_.CreateGEP(type, rows, i));
        stages_.store(store_, row, totals, totals_[0].dtype);
        finish(row);
      });
    };
    const Dim& extent = extent_of(window_.across);
    Lanes rest{window_.across, kMaxNeighbours, kMaxNeighbours};
    if (const auto count = mod(extent, neighbours_).as_constant()) {
      rest.count = static_cast<int>(*count);
    } else {
      rest.dynamic_count = loops_.emit(remaining());
    }
    when_all(
        {margin_of(neighbours_ - 1)},
        [&] { finish_rows({window_.across, kMaxNeighbours, static_cast<int>(neighbours_)}); },
        [&] { finish_rows(rest); });
  }

  void finish(const Lanes& lanes) {
    for (const Stage& stage : std::span(nest_.stages).subspan(1)) stages_.emit_lanes(stage, lanes);
    frame_.memory().flush();
  }

  // A block's accesses jump about within a dense run of memory, which the hardware does not
  // predict. Each vector asks for its share of the next run, in order.
  void prefetch_next_block(const Expr& load, const Lanes& lanes) {
    const KernelProgram& program = frame_.program();
    const auto stride = coefficient(load.dim, window_.across);
    if (!stride || *stride == 0 || !contains(load.dim, window_.lane) ||
        program.estimate(bytes_of(program.buffers[load.id])) < kFarInputBytes) {
      return;
    }
    const double inputs_per_result =
        std::round(program.estimate(*stride) / program.estimate(extent_of(window_.lane)));
    if (inputs_per_result < 1 || inputs_per_result > kMostPrefetched) return;
    const auto per_lane = static_cast<int>(neighbours_) * static_cast<int>(inputs_per_result);
    ir::Substitution next = position_of({neighbours_, 0});
    next[window_.lane] = 0;
    const int share = lanes.count * per_lane;
    frame_.memory().prefetch(stages_.array(load.id),
                             substitute(load.dim, next) + window_.lane * per_lane,
                             {window_.lane, share, share});
  }

  // Only a vector that reaches into the padding is masked.
  void add_row(const Lanes& lanes) {
    for (const Expr* load : nest_.stages.front().loads()) prefetch_next_block(*load, lanes);
    std::vector<Dim> in_every_lane;
    for (const Dim& condition : lane_conditions_) {
      const std::int64_t slope = *constant_stride(condition, window_.lane);
      in_every_lane.push_back(condition + std::min<std::int64_t>(slope, 0) * (lanes.count - 1));
    }
    when_all(
        in_every_lane, [&] { add_terms(lanes, lane_conditions_); }, [&] { add_terms(lanes, {}); });
  }

  void add_terms(const Lanes& lanes, const std::vector<Dim>& in_every_lane) {
    std::vector<Dim> known = in_every_lane;
    known.insert(known.end(), row_conditions_.begin(), row_conditions_.end());
    // Factors that neighbours share are computed outside the branches around inputs.
    Exprs shared;
    Exprs own;
    for (const Expr* factor : store_.factors()) {
      (varies(*factor, window_.across) ? own : shared).push_back(factor);
    }
    std::vector<Vectors> weights(steps());
    for (std::int64_t step = 0; step < steps(); ++step) {
      weights[step] = stages_.evaluate(instantiate(shared, {0, step}, known), lanes);
    }
    known.insert(known.end(), input_conditions_.begin(), input_conditions_.end());
    for (const Input& input : inputs_of(own, known)) {
      when_all(input.conditions, [&] {
        const Vectors values = stages_.evaluate(input.factors, lanes);
        for (const auto& [neighbour, step] : input.terms) {
          Vectors factors = values;
          factors.insert(factors.end(), weights[step].begin(), weights[step].end());
          stages_.accumulate(totals_[neighbour], factors);
        }
      });
    }
  }

  // An input is read for the first neighbour that needs it. Later ones may not exist, but their
  // totals are then never stored.
  std::vector<Input> inputs_of(const Exprs& factors, const std::vector<Dim>& known) {
    std::vector<Input> inputs;
    for (std::int64_t neighbour = 0; neighbour < neighbours_; ++neighbour) {
      for (std::int64_t step = 0; step < steps(); ++step) {
        const Term term{neighbour, step};
        Input own{instantiate(factors, term, known), {}};
        for (const Dim& condition : input_conditions_) {
          own.conditions.push_back(substitute(condition, position_of(term)));
        }
        auto same = std::ranges::find_if(inputs, [&](const Input& input) {
          return input.factors == own.factors && input.conditions == own.conditions;
        });
        if (same == inputs.end()) same = inputs.insert(same, std::move(own));
        same->terms.push_back(term);
      }
    }
    for (Input& input : inputs) input.conditions.push_back(margin_of(input.terms[0].neighbour));
    return inputs;
  }

  std::int64_t steps() const {
    return window_.sliding ? extent_of(*window_.sliding).constant_term() : 1;
  }

  ir::Substitution position_of(const Term& term) const {
    ir::Substitution position{{window_.across, first_ + term.neighbour}};
    if (window_.sliding) position[*window_.sliding] = term.step;
    return position;
  }

  // The factors of one term, where the `known` conditions hold.
  Exprs instantiate(Exprs factors, const Term& term, const std::vector<Dim>& known) {
    const ir::Substitution position = position_of(term);
    fusion::Rewriter rewrite([&](Expr expr) {
      if (expr.kind == Expr::Kind::nonnegative && std::ranges::count(known, expr.dim) > 0) {
        return exprs_.truth(true);
      }
      expr.dim = substitute(expr.dim, position);
      return exprs_.make(std::move(expr));
    });
    for (const Expr*& factor : factors) factor = rewrite(factor);
    return factors;
  }

  Frame& frame_;
  llvm::IRBuilder<>& builder_;
  Loops& loops_;
  StageEmitter& stages_;
  const Nest& nest_;
  const Window& window_;
  const Store& store_;
  int width_;
  std::int64_t neighbours_;
  Dim block_;
  /// The position of the block's first neighbour.
  Dim first_;
  // What tells padding from data: for a whole block, for each input, and within a vector.
  std::vector<Dim> row_conditions_;
  std::vector<Dim> input_conditions_;
  std::vector<Dim> lane_conditions_;
  fusion::ExprPool exprs_;
  std::vector<StageEmitter::Accumulator> totals_;
};

}  // namespace

void emit_window(Frame& frame, const Nest& nest, const Window& window, WorkItems& items) {
  WindowLoops(frame, nest, window).emit(items);
}

}  // namespace canela::cpu
