// How work items map onto tiles, for each kind of VectorNest.
#include "codegen_llvm/emit/nest_loops.h"

#include <algorithm>

#include "ir/error.h"
#include "runtime/cpu/memory_pool.h"

namespace canela::cpu {
namespace {

using llvm::Value;
using Kind = Schedule::Kind;

// Tiles along the lanes in one work item: a multiple of the widest vector and of a cache line.
constexpr std::int64_t kLanesPerItem = 64;
// A shorter static run of lanes is not divided, so that its loop has constant bounds.
constexpr std::int64_t kLongestWholeRun = 2048;
// A transposed block reads whole cache lines, and fits in the first-level cache several times.
constexpr std::int64_t kBlockRows = 16;
constexpr std::int64_t kBlockLanes = 128;
// Square blocks gain 10-25% on Zen 3 if the rows are few or come from memory, and else lose.
constexpr std::int64_t kSquareBlock = 64;
// No more rows than the ways of the first-level cache, since they may all fall in one set.
constexpr std::int64_t kGatheredRows = 8;
// Short rows run together, up to this many elements and rows.
constexpr std::int64_t kElementsTogether = 1024;
constexpr std::int64_t kMaxRowsTogether = 8;

class TileLoops {
 public:
  TileLoops(Frame& frame, const VectorNest& vectorized, WorkItems& items)
      : frame_(frame),
        program_(frame.program()),
        target_(frame.target()),
        kind_(vectorized.kind),
        nest_(vectorized.nest),
        builder_(frame.builder()),
        loops_(frame.loops()),
        items_(items),
        memory_(frame.memory()),
        stages_(frame.stages()) {}

  void emit() {
    for (const BufferId id : nest_.buffers()) {
      if (program_.buffers[id].kind != Buffer::Kind::local) continue;
      locals_.push_back(id);
      frame_.reserve(id, tiles_together(), kMaxRowsTogether);
      stages_.array(id).is_per_lane = kind_ != Kind::rows;
    }
    // A block within a GEMM ends too soon for these prefetches, and is fetched as a whole.
    std::vector<std::vector<Prefetch>> prefetches;
    if (!items_.is_nested())
      prefetches = plan_prefetches(program_, {kind_, nest_}, tiles_together());
    for (std::size_t i = 0; i < prefetches.size(); ++i) {
      stages_.set_prefetches(nest_.stages[i], std::move(prefetches[i]));
    }
    if (kind_ == Kind::rows) return emit_rows();
    if (kind_ == Kind::lanes) return emit_lanes();
    if (kind_ == Kind::transposed) return emit_transposed();
    internal_error("a VectorNest has a kind of schedule that has no tile loops");
  }

 private:
  struct Range {
    Dim first;
    std::int64_t room;
    Value* begin;
    Value* end;
  };

  int lane_unroll() const {
    int unroll = 4;
    for (const Stage& stage : nest_.stages) {
      const bool is_unrolled = !stage.loops.empty() && is_narrow(stage);
      const bool shuffles = std::ranges::any_of(stage.loads(), [&](const Expr* load) {
        return constant_stride(load->dim, nest_.tile.back()).value_or(2) > 1 ||
               may_permute(*load, nest_.tile.back(), target_);
      });
      if (is_unrolled || (shuffles && kind_ == Kind::lanes)) return 1;
      if (!stage.loops.empty() || !nest_.has_loops())
        unroll = std::min(unroll, unroll_factor(stage));
    }
    return unroll;
  }

  // The stages of a short row are one long chain of latencies. With each stage run for several
  // rows in turn, the processor overlaps those.
  Dim rows_together() const {
    if (kind_ != Kind::rows || nest_.tile.empty() || nest_.stages.size() == 1 || !nest_.reduces())
      return 1;
    const Stage& first = *std::ranges::find_if(nest_.stages, &Stage::reduces);
    return max(min(floor_div(kElementsTogether, trip_count(first.loops)), kMaxRowsTogether), 1);
  }

  Dim tiles_together() const {
    return kind_ == Kind::rows ? rows_together() : Dim(target_.lanes()) * lane_unroll();
  }

  void emit_rows() {
    if (rows_together() == 1) {
      return items_.one_by_one(nest_.tile, [&] {
        for (const Stage& stage : nest_.stages) stages_.emit_row(stage);
      });
    }
    const Dim& row = nest_.tile.back();
    items_.in_runs(std::span(nest_.tile).first(nest_.tile.size() - 1), extent_of(row),
                   [&](Value* begin, Value* end) {
                     Value* together = loops_.emit(rows_together());
                     loops_.range(begin, end, together, [&](Value* first) {
                       Value* count = loops_.smaller(together, builder_.CreateSub(end, first));
                       for (const Stage& stage : nest_.stages) {
                         loops_.range(builder_.getInt64(0), count, 1, [&](Value* copy) {
                           loops_.bind(row, builder_.CreateAdd(first, copy));
                           with_copy_of_locals(copy, [&] { stages_.emit_row(stage); });
                         });
                       }
                     });
                   });
  }

  void with_copy_of_locals(Value* copy, const std::function<void()>& body) {
    std::vector<std::pair<Array*, Value*>> bases;
    for (const BufferId id : locals_) {
      Array& array = stages_.array(id);
      bases.emplace_back(&array, array.base);
      array.base = memory_.pointer(array, builder_.CreateMul(copy, loops_.emit(array.size)));
    }
    body();
    for (const auto& [array, base] : bases) array->base = base;
  }

  bool picks_from_rows() const {
    const auto permutes = [&](const Expr* load) {
      return may_permute(*load, nest_.tile.back(), target_);
    };
    return nest_.tile.size() > 1 && !nest_.has_loops() &&
           std::ranges::any_of(nest_.stages.front().loads(), permutes);
  }

  // A block's rows are innermost, so that they share the work on the indices of columns.
  void emit_rows_of_gathers() {
    const Dim& lane = nest_.tile.back();
    const Dim& row = nest_.tile[nest_.tile.size() - 2];
    // No streaming stores: this order leaves cache lines half written for a while.
    for (const BufferId id : nest_.buffers()) stages_.array(id).streams = nullptr;
    each_block(kGatheredRows, kLongestWholeRun, [&](const Range& rows, const Range& columns) {
      loops_.vectors(lane, columns.begin, columns.end, target_.lanes(), 1, [&](const Lanes& lanes) {
        loops_.range(rows.begin, rows.end, 1, [&](Value* position) {
          loops_.bind(row, position);
          for (const Stage& stage : nest_.stages) stages_.emit_lanes(stage, lanes);
          memory_.flush();
        });
      });
    });
  }

  void emit_lanes() {
    if (picks_from_rows()) return emit_rows_of_gathers();
    const Dim& extent = extent_of(nest_.tile.back());
    const auto outer = std::span(nest_.tile).first(nest_.tile.size() - 1);
    const std::int64_t longest =
        outer.empty() || nest_.has_loops() ? kLanesPerItem : kLongestWholeRun;
    if (extent.as_constant().value_or(longest + 1) <= longest) {
      return items_.one_by_one(outer,
                               [&] { run_lanes(builder_.getInt64(0), loops_.emit(extent)); });
    }
    items_.in_runs(outer, ceil_div(extent, kLanesPerItem), [&](Value* begin, Value* end) {
      Value* size = builder_.getInt64(kLanesPerItem);
      run_lanes(builder_.CreateMul(begin, size),
                loops_.smaller(builder_.CreateMul(end, size), loops_.emit(extent)));
    });
  }

  void run_lanes(Value* begin, Value* end) {
    loops_.vectors(nest_.tile.back(), begin, end, target_.lanes(), lane_unroll(),
                   [&](const Lanes& lanes) {
                     for (const Stage& stage : nest_.stages) stages_.emit_lanes(stage, lanes);
                     memory_.flush();
                   });
  }

  void emit_transposed() {
    const Dim& lane = nest_.tile.back();
    const Dim& across = nest_.tile[nest_.tile.size() - 2];
    const double all_rows = program_.estimate(extent_of(across));
    const bool is_square = !items_.is_nested() && all_rows >= kSquareBlock &&
                           (all_rows <= 2 * kSquareBlock ||
                            program_.estimate_trips(nest_.tile) * sizeof(float) > kLastCacheBytes);
    const std::int64_t height = is_square ? kSquareBlock : kBlockRows;
    const std::int64_t width = is_square ? kSquareBlock : kBlockLanes;
    each_block(height, width, [&](const Range& rows, const Range& lanes) {
      const Dim address = (across - rows.first) * width + lane - lanes.first;
      for (const Expr* load : nest_.stages.front().loads()) {
        if (!needs_transposing(*load, lane, across)) continue;
        llvm::Type* element = stages_.array(load->id).element;
        llvm::AllocaInst* storage = loops_.variable(llvm::ArrayType::get(element, height * width));
        storage->setAlignment(llvm::Align(runtime::kAlignment));
        const Array block{storage, element, height * width};
        transpose_into(block, address, *load, rows, lanes);
        stages_.redirect(load, block, address);
      }
      loops_.range(rows.begin, rows.end, 1, [&](Value* row) {
        loops_.bind(across, row);
        run_lanes(lanes.begin, lanes.end);
      });
    });
  }

  // One work item for each block of the last two tile indices.
  void each_block(std::int64_t height, std::int64_t width,
                  const std::function<void(const Range& rows, const Range& lanes)>& body) {
    const Dim& lane = nest_.tile.back();
    const Dim& row = nest_.tile[nest_.tile.size() - 2];
    const Dim block_row = Dim::index(-1, ceil_div(extent_of(row), height));
    const Dim block_column = Dim::index(-2, ceil_div(extent_of(lane), width));
    std::vector<Dim> blocks(nest_.tile.begin(), nest_.tile.end() - 2);
    blocks.insert(blocks.end(), {block_row, block_column});
    items_.one_by_one(blocks, [&] {
      const Range rows = clipped(block_row * height, height, row);
      body(rows, clipped(block_column * width, width, lane));
    });
  }

  Range clipped(const Dim& first, std::int64_t count, const Dim& index) {
    return {first, count, loops_.emit(first),
            loops_.smaller(loops_.emit(first + count), loops_.emit(extent_of(index)))};
  }

  // Lanes past the end read the last lane again. The block has room for those unused values.
  void transpose_into(const Array& block, const Dim& address, const Expr& load, const Range& rows,
                      const Range& lanes) {
    const Dim& lane = nest_.tile.back();
    const Dim& across = nest_.tile[nest_.tile.size() - 2];
    const int width = target_.lanes();
    const int depth = std::min<int>(width, kMaxShuffledStride);
    const bool is_ragged = !divide_exactly(extent_of(lane), width);
    // A block reads one line from each of more streams than the hardware follows. The next lines
    // are wanted soon if the lanes are few, as the channels of an image are.
    const bool fetches_next_block = !items_.is_nested() &&
                                    program_.estimate(extent_of(lane)) <= 2 * kBlockLanes &&
                                    program_.estimate(extent_of(across)) > kBlockLanes;
    Value* last = builder_.CreateSub(lanes.end, builder_.getInt64(1));
    loops_.range(lanes.begin, lanes.end, width, [&](Value* first) {
      loops_.vectors(across, rows.begin, rows.end, depth, 1, [&](const Lanes& run) {
        Vectors records;
        for (int i = 0; i < width; ++i) {
          Value* position = builder_.CreateAdd(first, builder_.getInt64(i));
          loops_.bind(lane, is_ragged ? loops_.smaller(position, last) : position);
          Value* guard =
              load.guard()->is_constant(1) ? nullptr : stages_.evaluate({load.guard()}, run)[0];
          records.push_back(memory_.load(stages_.array(load.id), load.dim, run, guard));
          if (fetches_next_block)
            memory_.prefetch(stages_.array(load.id), load.dim + rows.room, {});
        }
        loops_.bind(lane, first);
        for (int row = 0; row < run.count; ++row) {
          memory_.store(block, address + row * lanes.room, {lane, width, width},
                        pick_field(builder_, records, depth, row));
        }
      });
    });
  }

  Frame& frame_;
  const KernelProgram& program_;
  const Target& target_;
  Kind kind_;
  const Nest& nest_;
  llvm::IRBuilder<>& builder_;
  Loops& loops_;
  WorkItems& items_;
  Memory& memory_;
  StageEmitter& stages_;
  std::vector<BufferId> locals_;
};

}  // namespace

void emit_tiles(Frame& frame, const VectorNest& vectorized, WorkItems& items) {
  if (vectorized.window) return emit_window(frame, vectorized.nest, *vectorized.window, items);
  TileLoops(frame, vectorized, items).emit();
}

void emit_all_tiles(Frame& frame, const VectorNest& vectorized) {
  WorkItems all(frame.builder(), frame.loops());
  emit_tiles(frame, vectorized, all);
}

}  // namespace canela::cpu
