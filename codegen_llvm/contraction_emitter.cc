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

// Two steps to an iteration leave room for the loop's own instructions, four to a cycle.
constexpr std::int64_t kUnroll = 2;
constexpr std::int64_t kLongestUnrolled = 4;

std::vector<BufferId> buffers_of(const Contraction& plan) {
  fusion::Nest all = plan.epilogue.nest;
  for (const Schedule& pack : plan.packs) all.stages.push_back(pack.nest.stages.front());
  all.stages.push_back(
      {{}, {{plan.zeros.value_or(plan.sums), 0, plan.left}, {plan.sums, 0, plan.right}}});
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
    if (plan_.zeros) {
      const Array& zeros = array(*plan_.zeros);
      builder_.CreateMemSet(zeros.base, builder_.getInt8(0), loops_.emit(zeros.size * bytes_), {});
    }
    frame_.items().one_by_one(plan_.items, [&] {
      loops_.each(plan_.depth_blocks, [&] {
        for (const Schedule& pack : plan_.packs) emit_whole(pack);
        loops_.each({&plan_.panel, 1}, [&] { multiply_panel(); });
      });
      emit_whole(plan_.epilogue);
    });
  }

 private:
  // The values of the row indices, for each row of a tile.
  using Rows = std::vector<Vectors>;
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

  void emit_whole(const Schedule& schedule) {
    WorkItems all(builder_, loops_);
    emit_tiles(frame_, schedule, all);
  }

  // Tiles of one row less make up for a count that the full ones do not divide. They are as fast
  // for each row, and a few of them waste none.
  void multiply_panel() {
    const int height = plan_.tile_rows;
    const Dim tiles = ceil_div(plan_.row_count, height);
    Value* count = loops_.emit(plan_.row_count);
    Value* full_rows = count;
    const bool is_even = divide_exactly(plan_.row_count, height).has_value();
    if (!is_even) {
      const Dim short_tiles = min(tiles * height - plan_.row_count, tiles);
      full_rows = loops_.emit((tiles - short_tiles) * height);
    }
    if (plan_.next_panel) start_prefetching(*plan_.next_panel, tiles);
    loops_.range(integer(0), full_rows, height,
                 [&](Value* row) { multiply_tile(row, height, nullptr); });
    if (is_even) return;
    loops_.range(full_rows, count, height - 1,
                 [&](Value* row) { multiply_tile(row, height - 1, count); });
  }

  // The tiles of one panel share the fetching of the next, which is as long.
  void start_prefetching(const Dim& next_panel, const Dim& tiles) {
    ahead_ = loops_.variable(builder_.getPtrTy());
    builder_.CreateStore(advance(array(plan_.right->id).base, loops_.emit(next_panel)), ahead_);
    ahead_stride_ = loops_.emit(ceil_div(kUnroll * plan_.tile_vectors * lanes_, tiles));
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

  // Dividing once, then counting like an odometer. Given an `end`, the last row before it repeats.
  Rows locate_rows(Value* first, int height, Value* end) {
    const std::vector<Dim>& indices = plan_.rows;
    Vectors digits(indices.size());
    Value* rest = builder_.CreateAdd(loops_.emit(plan_.first_row), first);
    for (std::size_t i = indices.size(); i-- > 0;) {
      Value* extent = loops_.emit(extent_of(indices[i]));
      digits[i] = i == 0 ? rest : builder_.CreateURem(rest, extent);
      if (i > 0) rest = builder_.CreateUDiv(rest, extent);
    }
    Rows rows{digits};
    for (int row = 1; row < height; ++row) {
      Value* carry = end == nullptr
                         ? builder_.getTrue()
                         : builder_.CreateICmpSLT(builder_.CreateAdd(first, integer(row)), end);
      for (std::size_t i = indices.size(); i-- > 0;) {
        digits[i] =
            builder_.CreateAdd(digits[i], builder_.CreateZExt(carry, builder_.getInt64Ty()));
        if (i == 0) break;
        carry = builder_.CreateICmpEQ(digits[i], loops_.emit(extent_of(indices[i])));
        digits[i] = builder_.CreateSelect(carry, integer(0), digits[i]);
      }
      rows.push_back(digits);
    }
    return rows;
  }

  // Where a load's run along the innermost loop starts.
  Value* run_of(const Expr& load) {
    const Dim start = substitute(load.dim, {{plan_.depth.back(), 0}});
    Value* pointer = advance(array(load.id).base, loops_.emit(start));
    if (load.guard()->is_constant(1)) return pointer;
    Value* margins = integer(0);
    for (const Dim& margin : implied_by(load.guard())) {
      margins = builder_.CreateOr(margins, loops_.emit(margin));
    }
    return builder_.CreateSelect(builder_.CreateIsNotNeg(margins), pointer,
                                 array(plan_.zeros.value()).base);
  }

  void multiply_tile(Value* first, int height, Value* end) {
    const Rows rows = locate_rows(first, height, end);
    Accumulators sums;
    for (int i = 0; i < height * plan_.tile_vectors; ++i) {
      builder_.CreateStore(llvm::Constant::getNullValue(vector_),
                           sums.emplace_back(loops_.variable(vector_)));
    }
    loops_.each(std::span(plan_.depth).first(plan_.depth.size() - 1), [&] {
      Vectors lefts;
      for (const Vectors& digits : rows) {
        for (std::size_t i = 0; i < digits.size(); ++i) loops_.bind(plan_.rows[i], digits[i]);
        lefts.push_back(run_of(*plan_.left));
      }
      multiply_runs(lefts, run_of(*plan_.right), sums);
    });
    add_to_block(first, sums);
  }

  void multiply_runs(const Vectors& lefts, Value* right, const Accumulators& sums) {
    const Dim& inner = plan_.depth.back();
    const Dim& length = extent_of(inner);
    Value* left_stride = loops_.emit(coefficient(plan_.left->dim, inner).value());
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

    const std::int64_t known = length.as_constant().value_or(kLongestUnrolled + 1);
    const std::int64_t unroll = known <= kLongestUnrolled ? known : kUnroll;
    Value* whole = loops_.emit(floor_div(length, unroll) * unroll);
    loops_.range(integer(0), whole, unroll, [&](Value* position) {
      prefetch();
      for (std::int64_t i = 0; i < unroll; ++i) step(builder_.CreateAdd(position, integer(i)));
    });
    if (divide_exactly(length, unroll)) return;
    loops_.when(builder_.CreateICmpSLT(whole, loops_.emit(length)), [&] { step(whole); });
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
