// The frame of a nest's function: its arguments, and how work items map onto tiles.
#include "codegen_llvm/nest_emitter.h"

#include <llvm/IR/Module.h>

#include <algorithm>

#include "codegen_llvm/stage_emitter.h"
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
constexpr int kBlockRows = 16;
constexpr int kBlockLanes = 128;
constexpr std::int64_t kLargestStackBuffer = 16;

constexpr unsigned kFixedParameters = 3;  // symbols, begin, end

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
        memory_(builder_, loops_),
        stages_(program, target, builder_, loops_, memory_) {}

  runtime::Launch emit() {
    declare_arrays();
    if (kind_ == Kind::rows) emit_rows();
    if (kind_ == Kind::lanes) emit_lanes();
    if (kind_ == Kind::transposed) emit_transposed();
    builder_.CreateRet(stages_.status());
    emit_entry_point();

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

  int copies_of_locals() const { return kind_ == Kind::rows ? 1 : target_.lanes() * lane_unroll(); }

  static bool is_on_stack(const Buffer& buffer) {
    return buffer.kind == Buffer::Kind::local &&
           buffer.size.as_constant().value_or(kLargestStackBuffer + 1) <= kLargestStackBuffer;
  }

  void declare_arrays() {
    const Elementwise types(builder_, target_);
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      const Buffer& buffer = program_.buffers[buffers_[i]];
      Array array{body_->getArg(kFixedParameters + i), types.memory_type(buffer.dtype), buffer.size,
                  buffer.kind == Buffer::Kind::local && kind_ != Kind::rows};
      if (is_on_stack(buffer)) {
        const std::int64_t count = buffer.size.constant_term() * copies_of_locals();
        array.base = loops_.variable(llvm::ArrayType::get(array.element, count));
      }
      stages_.add_array(buffers_[i], std::move(array));
    }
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
      const Dim bytes = buffer.size * copies_of_locals() * static_cast<int>(size_of(buffer.dtype));
      constexpr auto kLine = static_cast<std::int64_t>(runtime::kAlignment);
      launch_.scratch_bytes = launch_.scratch_bytes + ceil_div(bytes, kLine) * kLine;
    }
    builder_.CreateRet(builder_.CreateCall(body_, arguments));
    launch_.symbols = loops_.symbols();
  }

  // The work items count through `outer`, and fastest through `inner_count` more. Calls `run` for
  // each stretch of those that belongs to this call, with `outer` bound.
  void for_items(std::span<const Dim> outer, const Dim& inner_count,
                 const std::function<void(Value*, Value*)>& run) {
    launch_.items = fusion::trip_count(outer) * inner_count;
    Value* begin = body_->getArg(1);
    Value* end = body_->getArg(2);
    if (outer.empty()) return run(begin, end);

    // Dividing once, then counting like an odometer.
    Value* length = loops_.emit(inner_count);
    Value* first_row = builder_.CreateUDiv(begin, length);
    std::vector<llvm::AllocaInst*> digits(outer.size());
    Value* rest = first_row;
    for (std::size_t i = outer.size(); i-- > 0;) {
      Value* extent = loops_.emit(extent_of(outer[i]));
      digits[i] = loops_.variable(builder_.getInt64Ty());
      builder_.CreateStore(i == 0 ? rest : builder_.CreateURem(rest, extent), digits[i]);
      rest = builder_.CreateUDiv(rest, extent);
    }
    Value* zero = builder_.getInt64(0);
    Value* one = builder_.getInt64(1);
    Value* last_row = builder_.CreateUDiv(builder_.CreateSub(end, one), length);
    loops_.range(first_row, builder_.CreateAdd(last_row, one), 1, [&](Value* row) {
      Value* carry = one;
      for (std::size_t i = outer.size(); i-- > 0;) {
        Value* digit = builder_.CreateLoad(builder_.getInt64Ty(), digits[i]);
        loops_.bind(outer[i], digit);
        Value* next = builder_.CreateAdd(digit, carry);
        Value* wraps = i == 0 ? builder_.getFalse()
                              : builder_.CreateICmpEQ(next, loops_.emit(extent_of(outer[i])));
        builder_.CreateStore(builder_.CreateSelect(wraps, zero, next), digits[i]);
        carry = builder_.CreateZExt(wraps, builder_.getInt64Ty());
      }
      Value* start = builder_.CreateMul(row, length);
      run(builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, builder_.CreateSub(begin, start),
                                         zero),
          loops_.smaller(builder_.CreateSub(end, start), length));
    });
  }

  // One work item for each iteration of `indices`.
  void for_tiles(std::span<const Dim> indices, const std::function<void()>& body) {
    if (indices.empty()) {
      launch_.items = 1;
      return body();
    }
    for_items(indices.first(indices.size() - 1), extent_of(indices.back()),
              [&](Value* begin, Value* end) {
                loops_.range(begin, end, 1, [&](Value* position) {
                  loops_.bind(indices.back(), position);
                  body();
                });
              });
  }

  void emit_rows() {
    for_tiles(nest_.tile, [&] {
      for (const Stage& stage : nest_.stages) stages_.emit_row(stage);
    });
  }

  void emit_lanes() {
    const Dim& extent = extent_of(nest_.tile.back());
    const auto outer = std::span(nest_.tile).first(nest_.tile.size() - 1);
    const std::int64_t longest =
        outer.empty() || nest_.has_loops() ? kLanesPerItem : kLongestWholeRun;
    if (extent.as_constant().value_or(longest + 1) <= longest) {
      return for_tiles(outer, [&] { run_lanes(builder_.getInt64(0), loops_.emit(extent)); });
    }
    for_items(outer, ceil_div(extent, kLanesPerItem), [&](Value* begin, Value* end) {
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

    for_tiles(blocks, [&] {
      const Dim first_row = block_row * kBlockRows;
      const Dim first_lane = block_column * kBlockLanes;
      const Range rows = clipped(first_row, kBlockRows, across);
      const Range lanes = clipped(first_lane, kBlockLanes, lane);
      const Dim address = (across - first_row) * kBlockLanes + lane - first_lane;
      for (const Expr* load : nest_.stages.front().loads()) {
        if (!needs_transposing(*load, lane, across)) continue;
        llvm::Type* element = stages_.array(load->id).element;
        llvm::AllocaInst* storage =
            loops_.variable(llvm::ArrayType::get(element, std::size_t{kBlockRows} * kBlockLanes));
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

  Range clipped(const Dim& first, int count, const Dim& index) {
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
