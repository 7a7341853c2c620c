#include "codegen_llvm/contraction_emitter.h"

#include <algorithm>
#include <cstdlib>

#include "codegen_llvm/tile_loops.h"
#include "codegen_llvm/vector_math.h"

namespace canela::cpu {
namespace {

using fusion::BufferId;
using fusion::Expr;
using fusion::extent_of;
using llvm::Value;

// A core that is shared with another thread has no slots to spare for a loop's own instructions.
constexpr std::int64_t kUnroll = 4;

std::vector<BufferId> buffers_of(const Contraction& plan) {
  fusion::Nest all = plan.epilogue.nest;
  for (const Schedule& pack : plan.packs) all.stages.push_back(pack.nest.stages.front());
  all.stages.push_back({{},
                        {{plan.left.pointers, 0, plan.left.start},
                         {plan.left.zeros.value_or(plan.sums), 0, plan.right}}});
  return all.buffers();
}

class ContractionEmitter {
 public:
  ContractionEmitter(Frame& frame, const Contraction& plan)
      : frame_(frame),
        plan_(plan),
        builder_(frame.builder()),
        loops_(frame.loops()),
        element_(array(plan.sums).element),
        bytes_(element_->getScalarSizeInBits() / 8),
        lanes_(frame.target().lanes() * static_cast<int>(sizeof(float)) / bytes_),
        vector_(llvm::FixedVectorType::get(element_, lanes_)) {}

  void emit() {
    if (plan_.left.zeros) {
      const Array& zeros = array(*plan_.left.zeros);
      builder_.CreateMemSet(zeros.base, builder_.getInt8(0), loops_.emit(zeros.size * bytes_), {});
    }
    frame_.items().one_by_one(plan_.items, [&] {
      fill_row_table();
      loops_.each(plan_.depth_blocks, [&] {
        for (const Schedule& pack : plan_.packs) emit_whole(pack);
        loops_.each({&plan_.panel, 1}, [&] { multiply_panel(); });
      });
      emit_whole(plan_.epilogue);
    });
  }

 private:
  using Accumulators = std::vector<llvm::AllocaInst*>;

  Array& array(BufferId id) { return frame_.stages().array(id); }
  Value* integer(std::int64_t value) { return builder_.getInt64(value); }
  Value* advance(Value* pointer, Value* elements) {
    return builder_.CreateGEP(element_, pointer, elements);
  }
  Value* load(llvm::Type* type, Value* pointer) {
    return builder_.CreateAlignedLoad(type, pointer, llvm::Align(bytes_));
  }
  Value* read(llvm::AllocaInst* variable) {
    return builder_.CreateLoad(variable->getAllocatedType(), variable);
  }

  Dim tiles() const { return ceil_div(plan_.row_count, plan_.tile_rows); }
  bool has_short_tiles() const { return !divide_exactly(plan_.row_count, plan_.tile_rows); }

  // Three channels make runs of 3, 9 or 21.
  std::int64_t unrolled_steps() const {
    const std::int64_t length = extent_of(plan_.depth.back()).as_constant().value_or(kUnroll);
    return length % kUnroll != 0 && length % 3 == 0 ? 3 : kUnroll;
  }

  void emit_whole(const Schedule& schedule) {
    WorkItems all(builder_, loops_);
    emit_tiles(frame_, schedule, all);
  }

  // Tiles of one row less make up for a count that the full ones do not divide. They are as fast
  // for each row, and a few of them waste none.
  void multiply_panel() {
    const int height = plan_.tile_rows;

    Value* count = loops_.emit(plan_.row_count);
    Value* full_rows = count;
    if (has_short_tiles()) {
      const Dim short_tiles = min(tiles() * height - plan_.row_count, tiles());
      full_rows = loops_.emit((tiles() - short_tiles) * height);
    }
    if (plan_.next_panel) start_prefetching(*plan_.next_panel);
    loops_.range(integer(0), full_rows, height, [&](Value* row) { multiply_tile(row, height); });
    if (!has_short_tiles()) return;
    loops_.range(full_rows, count, height - 1, [&](Value* row) { multiply_tile(row, height - 1); });
  }

  // The tiles of one panel share the fetching of the next, which is as long.
  void start_prefetching(const Dim& next_panel) {
    ahead_ = loops_.variable(builder_.getPtrTy());
    builder_.CreateStore(advance(array(plan_.right->id).base, loops_.emit(next_panel)), ahead_);
    ahead_stride_ = loops_.emit(ceil_div(unrolled_steps() * plan_.tile_vectors * lanes_, tiles()));
  }

  void prefetch() {
    if (ahead_ == nullptr) return;
    Value* line = read(ahead_);
    // To be read, kept in the second-level cache, as data.
    builder_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {builder_.getPtrTy()},
        {line, builder_.getInt32(0), builder_.getInt32(2), builder_.getInt32(1)});
    builder_.CreateStore(advance(line, ahead_stride_), ahead_);
  }

  Value* entry(Value* row, Value* tap) {
    Value* taps = loops_.emit(fusion::trip_count(plan_.left.taps));
    return builder_.CreateGEP(builder_.getPtrTy(), array(plan_.left.pointers).base,
                              builder_.CreateAdd(builder_.CreateMul(row, taps), tap));
  }

  Value* pointer_to(const Expr& load) {
    return advance(array(load.id).base, loops_.emit(load.dim));
  }

  void fill_row_table() {
    const RowTable& table = plan_.left;
    Value* first = loops_.emit(table.first_row);
    Value* count = loops_.emit(plan_.row_count);
    WorkItems rows(builder_, loops_, first, builder_.CreateAdd(first, count));
    rows.one_by_one(table.rows, [&] {
      Value* row = builder_.CreateSub(loops_.emit(fusion::dense_address(table.rows)), first);
      loops_.each(table.taps, [&] {
        Value* pointer = pointer_to(*table.start);
        if (table.zeros) {
          Value* margins = integer(0);
          for (const Dim& margin : implied_by(table.start->guard())) {
            margins = builder_.CreateOr(margins, loops_.emit(margin));
          }
          pointer = builder_.CreateSelect(builder_.CreateIsNotNeg(margins), pointer,
                                          array(*table.zeros).base);
        }
        builder_.CreateStore(pointer, entry(row, loops_.emit(fusion::dense_address(table.taps))));
      });
    });
    if (!has_short_tiles()) return;
    // A tile that is taller than what is left of the block repeats the first row.
    Value* taps = loops_.emit(fusion::trip_count(table.taps));
    loops_.range(count, loops_.emit(tiles() * (plan_.tile_rows - 1)), 1, [&](Value* row) {
      loops_.range(integer(0), taps, 1, [&](Value* tap) {
        builder_.CreateStore(load(builder_.getPtrTy(), entry(integer(0), tap)), entry(row, tap));
      });
    });
  }

  void multiply_tile(Value* first, int height) {
    Accumulators sums;
    for (int i = 0; i < height * plan_.tile_vectors; ++i) {
      builder_.CreateStore(llvm::Constant::getNullValue(vector_),
                           sums.emplace_back(loops_.variable(vector_)));
    }
    loops_.each(std::span(plan_.depth).first(plan_.depth.size() - 1), [&] {
      loops_.fix(plan_.depth.back(), 0);
      Vectors lefts;
      for (int row = 0; row < height; ++row) {
        Value* slot = entry(builder_.CreateAdd(first, integer(row)), loops_.emit(plan_.left_tap));
        lefts.push_back(advance(load(builder_.getPtrTy(), slot), loops_.emit(plan_.left_offset)));
      }
      Value* right = pointer_to(*plan_.right);
      loops_.unfix(plan_.depth.back());
      multiply_runs(lefts, right, sums);
    });
    add_to_block(first, sums);
  }

  void multiply_runs(const Vectors& lefts, Value* right, const Accumulators& sums) {
    const Dim& inner = plan_.depth.back();
    const Dim& length = extent_of(inner);
    Value* left_stride = loops_.emit(coefficient(plan_.left_offset, inner).value());
    Value* right_stride = loops_.emit(coefficient(plan_.right->dim, inner).value());
    const auto step = [&](Value* position) {
      Value* columns = advance(right, builder_.CreateMul(position, right_stride));
      Vectors vectors;
      for (int i = 0; i < plan_.tile_vectors; ++i) {
        vectors.push_back(load(vector_, advance(columns, integer(std::int64_t{i} * lanes_))));
      }
      VectorMath math(builder_, frame_.target(), vectors.front());
      auto sum = sums.begin();
      for (Value* left : lefts) {
        Value* element = load(element_, advance(left, builder_.CreateMul(position, left_stride)));
        Value* repeated = loops_.splat(element, lanes_);
        for (Value* vector : vectors) {
          builder_.CreateStore(math.multiply_add(repeated, vector, read(*sum)), *sum);
          ++sum;
        }
      }
    };

    const std::int64_t unroll = unrolled_steps();
    Value* whole = loops_.emit(floor_div(length, unroll) * unroll);
    loops_.range(integer(0), whole, unroll, [&](Value* position) {
      prefetch();
      for (std::int64_t i = 0; i < unroll; ++i) step(builder_.CreateAdd(position, integer(i)));
    });
    if (divide_exactly(length, unroll)) return;
    loops_.range(whole, loops_.emit(length), 1, step);
  }

  // Each block of depth is summed by itself, which keeps the rounding errors of long sums small.
  void add_to_block(Value* first, const Accumulators& sums) {
    Value* corner =
        advance(array(plan_.sums).base,
                builder_.CreateAdd(builder_.CreateMul(first, integer(plan_.sums_stride)),
                                   loops_.emit(plan_.panel * plan_.tile_vectors * lanes_)));
    const auto store_all = [&](bool adds) {
      for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
        Value* place = advance(corner, integer(i / plan_.tile_vectors * plan_.sums_stride +
                                               i % plan_.tile_vectors * lanes_));
        Value* sum =
            adds ? builder_.CreateFAdd(read(sums[i]), load(vector_, place)) : read(sums[i]);
        builder_.CreateAlignedStore(sum, place, llvm::Align(bytes_));
      }
    };
    const Dim block = plan_.depth_blocks.empty() ? 0 : plan_.depth_blocks.front();
    loops_.when(
        builder_.CreateIsNull(loops_.emit(block)), [&] { store_all(false); },
        [&] { store_all(true); });
  }

  Frame& frame_;
  const Contraction& plan_;
  llvm::IRBuilder<>& builder_;
  Loops& loops_;
  llvm::Type* element_;
  int bytes_;
  int lanes_;
  llvm::Type* vector_;
  // The next line of `right` to prefetch, and the elements from one to the next.
  llvm::AllocaInst* ahead_ = nullptr;
  Value* ahead_stride_ = nullptr;
};

}  // namespace

runtime::Launch emit_launch(const fusion::KernelProgram& program, const Target& target,
                            const Contraction& contraction, Module& module) {
  Frame frame(program, target, module, buffers_of(contraction));
  ContractionEmitter(frame, contraction).emit();
  return frame.finish(contraction.work);
}

}  // namespace canela::cpu
