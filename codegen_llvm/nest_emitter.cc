// The frame of a nest's function: its arguments, and how work items map onto tiles.
#include "codegen_llvm/nest_emitter.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include <algorithm>

#include "codegen_llvm/stage_emitter.h"
#include "codegen_llvm/work_items.h"
#include "runtime/memory_pool.h"

namespace canela::cpu {
namespace {

using fusion::Buffer;
using fusion::BufferId;
using fusion::Expr;
using fusion::extent_of;
using fusion::Stage;
using llvm::Value;
using Kind = Schedule::Kind;

// Tiles along the lanes in one work item: a multiple of the widest vector and of a cache line.
constexpr std::int64_t kLanesPerItem = 64;
// A shorter static run of lanes is not divided, so that its loop has constant bounds.
constexpr std::int64_t kLongestWholeRun = 2048;
// A transposed block reads whole cache lines, and fits in the first-level cache several times.
constexpr std::int64_t kBlockRows = 16;
constexpr std::int64_t kBlockLanes = 128;
constexpr std::int64_t kLargestStackBuffer = 16;
// Short rows run together, up to this many elements and rows.
constexpr std::int64_t kElementsTogether = 1024;
constexpr std::int64_t kMaxRowsTogether = 8;
// About the last-level cache that one process can count on. On Zen 3, streaming the stores of a
// 38 MB nest gains 30-40%, and those of a 25 MB one loses 20%.
constexpr std::int64_t kCacheBytes = 32 << 20;
// A much smaller result, such as a reduction's, is still in cache when it is next read.
constexpr double kLeastStreamedShare = 1.0 / 16;

constexpr unsigned kFixedParameters = 3;  // The dims' values, begin and end.

// The largest that an extent gets in any tile.
Dim at_first_tile(const Dim& dim, const std::vector<Dim>& tile) {
  ir::Substitution zeros;
  for (const Dim& index : tile) zeros[index] = 0;
  return substitute(dim, zeros);
}

std::vector<BufferId> buffers_of(const fusion::Nest& nest) {
  std::vector<BufferId> buffers;
  const auto add = [&](BufferId id) {
    if (std::ranges::find(buffers, id) == buffers.end()) buffers.push_back(id);
  };
  for (const Stage& stage : nest.stages) {
    for (const Expr* load : stage.loads()) add(load->id);
    for (const fusion::Store& store : stage.stores) add(store.buffer);
  }
  return buffers;
}

class NestEmitter {
 public:
  NestEmitter(const fusion::KernelProgram& program, const Target& target, const Schedule& schedule,
              llvm::Module& module)
      : program_(program),
        target_(target),
        kind_(schedule.kind),
        nest_(schedule.nest),
        buffers_(buffers_of(nest_)),
        builder_(module.getContext()),
        body_(begin_function(module, buffers_.size())),
        loops_(builder_, body_->getArg(0)),
        items_(builder_, loops_, body_->getArg(1), body_->getArg(2)),
        memory_(builder_, loops_),
        stages_(program, target, builder_, loops_, memory_) {}

  runtime::Launch emit() {
    Value* streams = exceeds_cache();
    declare_arrays(streams);
    if (kind_ == Kind::rows) emit_rows();
    if (kind_ == Kind::lanes) emit_lanes();
    if (kind_ == Kind::transposed) emit_transposed();
    if (streams != nullptr) {
      loops_.when(streams,
                  [&] { builder_.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {}, {}); });
    }
    builder_.CreateRet(stages_.status());
    emit_entry_point();

    launch_.items = items_.count();
    for (const std::size_t id : stages_.failures()) {
      launch_.failures.push_back({program_.failures[id].message, program_.failures[id].limit});
    }
    for (const Stage& stage : nest_.stages) {
      launch_.work = launch_.work + cost_of(stage) * fusion::trip_count(stage.loops);
    }
    launch_.work = at_first_tile(launch_.work, nest_.tile) * fusion::trip_count(nest_.tile);
    return std::move(launch_);
  }

 private:
  // Each buffer is a parameter of its own, the only way to tell LLVM that they do not overlap.
  llvm::Function* begin_function(llvm::Module& module, std::size_t buffer_count) {
    std::vector<llvm::Type*> parameters(kFixedParameters + buffer_count, builder_.getPtrTy());
    parameters[1] = parameters[2] = builder_.getInt64Ty();
    auto* function =
        llvm::Function::Create(llvm::FunctionType::get(builder_.getInt32Ty(), parameters, false),
                               llvm::Function::InternalLinkage, "body", module);
    for (llvm::Argument& parameter : function->args()) {
      if (parameter.getType()->isPointerTy()) parameter.addAttr(llvm::Attribute::NoAlias);
    }
    builder_.SetInsertPoint(llvm::BasicBlock::Create(module.getContext(), "entry", function));
    return function;
  }

  int lane_unroll() const {
    int unroll = 4;
    for (const Stage& stage : nest_.stages) {
      const bool is_unrolled = !stage.loops.empty() && is_narrow(stage);
      const bool shuffles = std::ranges::any_of(stage.loads(), [&](const Expr* load) {
        return constant_stride(load->dim, nest_.tile.back()).value_or(2) > 1;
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
    return max(min(floor_div(kElementsTogether, fusion::trip_count(first.loops)), kMaxRowsTogether),
               1);
  }

  Dim tiles_together() const {
    return kind_ == Kind::rows ? rows_together() : Dim(target_.lanes()) * lane_unroll();
  }

  Dim footprint() const {
    Dim bytes;
    for (const BufferId id : buffers_) {
      const Buffer& buffer = program_.buffers[id];
      if (buffer.kind != Buffer::Kind::local) bytes = bytes + bytes_of(buffer);
    }
    return bytes;
  }

  // Whether the nest moves more data than the cache holds, so that what it stores would be evicted
  // before its next use. Null if it never should stream.
  Value* exceeds_cache() {
    const bool stores_strips =
        kind_ == Kind::lanes && !std::ranges::all_of(nest_.stages, is_narrow);
    const Dim excess = footprint() - kCacheBytes;
    if (stores_strips || provably_nonnegative(-excess)) return nullptr;
    return builder_.CreateIsNotNeg(loops_.emit(excess));
  }

  bool is_loaded(BufferId id) const {
    return std::ranges::any_of(nest_.stages, [&](const Stage& stage) {
      return std::ranges::count(stage.loads(), id, &Expr::id) > 0;
    });
  }

  static bool is_on_stack(const Buffer& buffer) {
    return buffer.kind == Buffer::Kind::local &&
           buffer.size.as_constant().value_or(kLargestStackBuffer + 1) <= kLargestStackBuffer;
  }

  void declare_arrays(Value* streams) {
    const Elementwise types(builder_, target_);
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const Buffer& buffer = program_.buffers[buffers_[i]];
      Array array{body_->getArg(kFixedParameters + i), types.memory_type(buffer.dtype), buffer.size,
                  buffer.kind == Buffer::Kind::local && kind_ != Kind::rows};
      if (is_on_stack(buffer)) {
        const std::int64_t count =
            buffer.size.constant_term() * tiles_together().as_constant().value_or(kMaxRowsTogether);
        array.base = loops_.variable(llvm::ArrayType::get(array.element, count));
      }
      if (program_.estimate(bytes_of(buffer)) >=
              kLeastStreamedShare * program_.estimate(footprint()) &&
          !is_loaded(buffers_[i]))
        array.streams = streams;
      stages_.array(buffers_[i]) = std::move(array);
    }
    auto prefetches = plan_prefetches(program_, {kind_, nest_}, tiles_together());
    for (std::size_t i = 0; i < prefetches.size(); ++i)
      stages_.set_prefetches(nest_.stages[i], std::move(prefetches[i]));
  }

  void emit_entry_point() {
    llvm::Type* pointer = builder_.getPtrTy();
    llvm::Type* integer = builder_.getInt64Ty();
    auto* type = llvm::FunctionType::get(builder_.getInt32Ty(),
                                         {pointer, pointer, integer, integer, pointer}, false);
    auto* entry = llvm::Function::Create(type, llvm::Function::ExternalLinkage, kNestFunction,
                                         body_->getParent());
    builder_.SetInsertPoint(llvm::BasicBlock::Create(builder_.getContext(), "entry", entry));
    loops_.continue_in_function(entry->getArg(1));

    Vectors arguments{entry->getArg(1), entry->getArg(2), entry->getArg(3)};
    for (const BufferId id : buffers_) {
      const Buffer& buffer = program_.buffers[id];
      if (buffer.kind != Buffer::Kind::local) {
        Value* slot =
            builder_.CreateConstGEP1_64(pointer, entry->getArg(0), launch_.buffers.size());
        arguments.push_back(builder_.CreateLoad(pointer, slot));
        launch_.buffers.push_back(id);
        continue;
      }
      arguments.push_back(
          builder_.CreatePtrAdd(entry->getArg(4), loops_.emit(launch_.scratch_bytes)));
      if (is_on_stack(buffer)) continue;
      const Dim bytes = bytes_of(buffer) * tiles_together();
      constexpr auto kLine = static_cast<std::int64_t>(runtime::kAlignment);
      launch_.scratch_bytes = launch_.scratch_bytes + ceil_div(bytes, kLine) * kLine;
    }
    builder_.CreateRet(builder_.CreateCall(body_, arguments));
    launch_.parameters = loops_.parameters();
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
    for (const BufferId id : buffers_) {
      if (program_.buffers[id].kind != Buffer::Kind::local) continue;
      Array& array = stages_.array(id);
      bases.emplace_back(&array, array.base);
      array.base = memory_.pointer(array, builder_.CreateMul(copy, loops_.emit(array.size)));
    }
    body();
    for (const auto& [array, base] : bases) array->base = base;
  }

  void emit_lanes() {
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
    const Dim block_row = Dim::index(-1, ceil_div(extent_of(across), kBlockRows));
    const Dim block_column = Dim::index(-2, ceil_div(extent_of(lane), kBlockLanes));
    std::vector<Dim> blocks(nest_.tile.begin(), nest_.tile.end() - 2);
    blocks.insert(blocks.end(), {block_row, block_column});

    items_.one_by_one(blocks, [&] {
      const Dim first_row = block_row * kBlockRows;
      const Dim first_lane = block_column * kBlockLanes;
      const Range rows = clipped(first_row, kBlockRows, across);
      const Range lanes = clipped(first_lane, kBlockLanes, lane);
      const Dim address = (across - first_row) * kBlockLanes + lane - first_lane;
      for (const Expr* load : nest_.stages.front().loads()) {
        if (!needs_transposing(*load, lane, across)) continue;
        llvm::Type* element = stages_.array(load->id).element;
        llvm::AllocaInst* storage =
            loops_.variable(llvm::ArrayType::get(element, kBlockRows * kBlockLanes));
        storage->setAlignment(llvm::Align(runtime::kAlignment));
        const Array block{storage, element, kBlockRows * kBlockLanes};
        transpose_into(block, address, *load, rows, lanes);
        stages_.redirect(load, block, address);
      }
      loops_.range(rows.begin, rows.end, 1, [&](Value* row) {
        loops_.bind(across, row);
        run_lanes(lanes.begin, lanes.end);
      });
    });
  }

  struct Range {
    Value* begin;
    Value* end;
  };

  Range clipped(const Dim& first, std::int64_t count, const Dim& index) {
    return {loops_.emit(first),
            loops_.smaller(loops_.emit(first + count), loops_.emit(extent_of(index)))};
  }

  // Past the last lane it reads that one again, and the block has room for what is never used.
  void transpose_into(const Array& block, const Dim& address, const Expr& load, Range rows,
                      Range lanes) {
    const Dim& lane = nest_.tile.back();
    const Dim& across = nest_.tile[nest_.tile.size() - 2];
    const int width = target_.lanes();
    const int depth = std::min<int>(width, kMaxShuffledStride);
    const bool is_ragged = !divide_exactly(extent_of(lane), width);
    Value* last = builder_.CreateSub(lanes.end, builder_.getInt64(1));
    loops_.range(lanes.begin, lanes.end, width, [&](Value* first) {
      loops_.vectors(across, rows.begin, rows.end, depth, 1, [&](const Lanes& run) {
        Vectors records;
        for (int i = 0; i < width; ++i) {
          Value* position = builder_.CreateAdd(first, builder_.getInt64(i));
          loops_.bind(lane, is_ragged ? loops_.smaller(position, last) : position);
          records.push_back(memory_.load(stages_.array(load.id), load.dim, run));
        }
        loops_.bind(lane, first);
        for (int row = 0; row < run.count; ++row) {
          memory_.store(block, address + row * kBlockLanes, {lane, width, width},
                        pick_field(builder_, records, depth, row));
        }
      });
    });
  }

  const fusion::KernelProgram& program_;
  const Target& target_;
  Kind kind_;
  const fusion::Nest& nest_;
  std::vector<BufferId> buffers_;
  llvm::IRBuilder<> builder_;
  llvm::Function* body_;
  Loops loops_;
  WorkItems items_;
  Memory memory_;
  StageEmitter stages_;
  runtime::Launch launch_;
};

}  // namespace

runtime::Launch emit_nest(const fusion::KernelProgram& program, const Target& target,
                          const Schedule& schedule, Module& module) {
  return NestEmitter(program, target, schedule, module.get()).emit();
}

}  // namespace canela::cpu
