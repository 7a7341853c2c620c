#include "codegen_llvm/gemm/microkernel.h"

#include <fmt/format.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <array>
#include <bit>

#include "codegen_llvm/emit/elementwise.h"
#include "codegen_llvm/emit/loops.h"
#include "codegen_llvm/emit/memory.h"
#include "codegen_llvm/emit/shuffles.h"
#include "codegen_llvm/emit/vector_math.h"

namespace canela::cpu {
namespace {

using llvm::Value;
using ArgumentList = std::array<Value*, sizeof(PanelArguments) / sizeof(Value*)>;

// A register tile this low wastes too little on a single row to earn a second copy of the code.
constexpr int kTallestWithoutSingleRows = 3;

llvm::Function* declare(llvm::Module& module, const Microkernel& kernel) {
  llvm::IRBuilder<> types(module.getContext());
  llvm::Type* integer = types.getInt64Ty();
  llvm::Type* pointer = types.getPtrTy();
  llvm::FunctionCallee function = module.getOrInsertFunction(
      kernel.name(), types.getVoidTy(), integer, integer, integer, integer, pointer, integer,
      integer, pointer, pointer, integer, integer, pointer, integer, types.getInt1Ty(), pointer,
      integer, integer, integer);
  return llvm::cast<llvm::Function>(function.getCallee());
}

class PanelEmitter {
 public:
  PanelEmitter(const Microkernel& kernel, const Target& target, llvm::Function& function)
      : kernel_(kernel),
        target_(target),
        builder_(llvm::BasicBlock::Create(function.getContext(), "entry", &function)),
        loops_(builder_, nullptr),
        element_(Elementwise(builder_, target).memory_type(kernel.dtype)),
        lanes_(target.lanes_of(kernel.dtype)),
        vector_(llvm::FixedVectorType::get(element_, lanes_)),
        tile_(loops_.variable(builder_.getInt64Ty())),
        ahead_(loops_.variable(builder_.getPtrTy())),
        room_(loops_.variable(builder_.getInt64Ty())),
        is_first_(loops_.variable(builder_.getInt1Ty())) {
    ArgumentList arguments;
    for (llvm::Argument& argument : function.args()) arguments[argument.getArgNo()] = &argument;
    in_ = std::bit_cast<PanelArguments>(arguments);
    if (kernel.right_stride) in_.right_stride = integer(*kernel.right_stride);
  }

  // A batch of one leaves a single row, for which a whole tile would take three times as long.
  void emit() {
    builder_.CreateStore(integer(0), tile_);
    const bool is_tall = kernel_.rows > kTallestWithoutSingleRows;
    Value* has_one_row =
        is_tall ? builder_.CreateICmpEQ(in_.rows, integer(1)) : builder_.getFalse();
    loops_.when(has_one_row, [&] { emit_tile(integer(0), 1); }, [&] { emit_whole_tiles(); });
    builder_.CreateRetVoid();
  }

 private:
  using Accumulators = std::vector<llvm::AllocaInst*>;

  // A register tile of one row less is as fast for each row, and a few of them waste no row.
  void emit_whole_tiles() {
    const int height = kernel_.rows;
    Value* tiles =
        builder_.CreateUDiv(builder_.CreateAdd(in_.rows, integer(height - 1)), integer(height));
    Value* excess = builder_.CreateSub(builder_.CreateMul(tiles, integer(height)), in_.rows);
    Value* full_tiles = builder_.CreateSub(tiles, loops_.smaller(excess, tiles));
    Value* full_rows = builder_.CreateMul(full_tiles, integer(height));
    loops_.range(integer(0), full_rows, height, [&](Value* row) { emit_tile(row, height); });
    if (height > 1) {
      loops_.range(full_rows, in_.rows, height - 1,
                   [&](Value* row) { emit_tile(row, height - 1); });
    }
  }

  Value* integer(std::int64_t value) { return builder_.getInt64(value); }
  Value* advance(Value* pointer, Value* count, Value* stride) {
    return builder_.CreateGEP(element_, pointer, builder_.CreateMul(count, stride));
  }
  llvm::Align alignment() const { return llvm::Align(size_of(kernel_.dtype)); }
  Value* load(llvm::Type* type, Value* pointer) {
    return builder_.CreateAlignedLoad(type, pointer, alignment());
  }
  Value* read(llvm::AllocaInst* variable) {
    return builder_.CreateLoad(variable->getAllocatedType(), variable);
  }

  void emit_tile(Value* first_row, int height) {
    Value* tile = read(tile_);
    builder_.CreateStore(builder_.CreateAdd(tile, integer(1)), tile_);
    builder_.CreateStore(
        advance(in_.ahead, loops_.smaller(tile, in_.ahead_last_tile), in_.ahead_tile_stride),
        ahead_);
    ahead_stride_ = builder_.CreateSelect(builder_.CreateICmpSLE(tile, in_.ahead_last_tile),
                                          in_.ahead_stride, integer(0));
    Accumulators sums(static_cast<std::size_t>(height) * kernel_.vectors);
    std::ranges::generate(sums, [&] { return loops_.variable(vector_); });
    start_again(sums, in_.is_first);
    Value* corner = advance(in_.sums, first_row, in_.sums_stride);
    llvm::Type* pointer = builder_.getPtrTy();
    loops_.range(integer(0), in_.taps, 1, [&](Value* tap) {
      Value* entries = builder_.CreateGEP(
          pointer, in_.table,
          builder_.CreateAdd(builder_.CreateMul(tap, in_.table_stride), first_row));
      Vectors lefts;
      Value* has_data = builder_.getFalse();
      for (int row = 0; row < height; ++row) {
        Value* entry =
            builder_.CreateLoad(pointer, builder_.CreateConstGEP1_64(pointer, entries, row));
        has_data = builder_.CreateOr(has_data, builder_.CreateICmpNE(entry, in_.padding));
        lefts.push_back(builder_.CreateGEP(element_, entry, in_.left_offset));
      }
      Value* right = advance(in_.right, tap, in_.right_tap_stride);
      loops_.range(integer(0), in_.steps, in_.most_terms, [&](Value* begin) {
        Value* count = loops_.smaller(in_.most_terms, builder_.CreateSub(in_.steps, begin));
        // Padding counts too, so that a row's rounding does not depend on the tile's other rows.
        make_room(count, corner, sums);
        loops_.when(has_data, [&] { emit_run(lefts, right, begin, count, sums); });
      });
    });
    emit_stores(corner, sums);
  }

  void start_again(const Accumulators& sums, Value* is_first) {
    for (llvm::AllocaInst* sum : sums)
      builder_.CreateStore(llvm::Constant::getNullValue(vector_), sum);
    builder_.CreateStore(in_.most_terms, room_);
    builder_.CreateStore(is_first, is_first_);
  }

  void make_room(Value* terms, Value* corner, const Accumulators& sums) {
    loops_.when(builder_.CreateICmpSLT(read(room_), terms), [&] {
      emit_stores(corner, sums);
      start_again(sums, builder_.getFalse());
    });
    builder_.CreateStore(builder_.CreateSub(read(room_), terms), room_);
  }

  void emit_run(const Vectors& lefts, Value* right, Value* begin, Value* count,
                const Accumulators& sums) {
    const auto step = [&](Value* position) {
      Value* columns = advance(right, position, in_.right_stride);
      Vectors vectors;
      for (int i = 0; i < kernel_.vectors; ++i) {
        vectors.push_back(load(vector_, builder_.CreateConstGEP1_64(vector_, columns, i)));
      }
      VectorMath math(builder_, target_, vectors.front());
      auto sum = sums.begin();
      for (Value* left : lefts) {
        Value* repeated =
            loops_.splat(load(element_, builder_.CreateGEP(element_, left, position)), lanes_);
        for (Value* vector : vectors) {
          builder_.CreateStore(math.multiply_add(repeated, vector, read(*sum)), *sum);
          ++sum;
        }
      }
    };
    Value* end = builder_.CreateAdd(begin, count);
    Value* whole = builder_.CreateSub(end, builder_.CreateURem(count, integer(kernel_.unroll)));
    loops_.range(begin, whole, kernel_.unroll, [&](Value* position) {
      emit_prefetch();
      for (int i = 0; i < kernel_.unroll; ++i) step(builder_.CreateAdd(position, integer(i)));
    });
    loops_.range(whole, end, 1, step);
  }

  void emit_prefetch() {
    Value* line = read(ahead_);
    const std::int64_t count =
        prefetched_at_once(kernel_.dtype, std::int64_t{lanes_} * kernel_.vectors);
    for (std::int64_t i = 0; i < count; i += elements_in_line(kernel_.dtype))
      prefetch_to_second_level(builder_, builder_.CreateConstGEP1_64(element_, line, i));
    builder_.CreateStore(builder_.CreateGEP(element_, line, ahead_stride_), ahead_);
  }

  void emit_stores(Value* corner, const Accumulators& sums) {
    const auto each_sum = [&](const auto& visit) {
      for (int i = 0; i < std::ssize(sums); ++i) {
        Value* row = advance(corner, integer(i / kernel_.vectors), in_.sums_stride);
        visit(sums[i], builder_.CreateConstGEP1_64(vector_, row, i % kernel_.vectors));
      }
    };
    loops_.when(builder_.CreateNot(read(is_first_)), [&] {
      each_sum([&](llvm::AllocaInst* sum, Value* place) {
        builder_.CreateStore(builder_.CreateFAdd(read(sum), load(vector_, place)), sum);
      });
    });
    each_sum([&](llvm::AllocaInst* sum, Value* place) {
      builder_.CreateAlignedStore(read(sum), place, alignment());
    });
  }

  const Microkernel& kernel_;
  const Target& target_;
  llvm::IRBuilder<> builder_;
  Loops loops_;
  llvm::Type* element_;
  int lanes_;
  llvm::Type* vector_;
  llvm::AllocaInst* tile_;
  llvm::AllocaInst* ahead_;
  // The terms that the accumulators may still take, and whether nothing is stored yet.
  llvm::AllocaInst* room_;
  llvm::AllocaInst* is_first_;
  Value* ahead_stride_ = nullptr;
  PanelArguments in_{};
};

}  // namespace

std::string Microkernel::name() const {
  return fmt::format("panel_{}_{}x{}_unroll{}_stride{}", name_of(dtype), rows, vectors, unroll,
                     right_stride ? std::to_string(*right_stride) : "_any");
}

std::int64_t prefetched_at_once(DType dtype, std::int64_t panel_width) {
  const std::int64_t line = elements_in_line(dtype);
  return std::max(panel_width - panel_width % line, line);
}

void call(llvm::IRBuilderBase& builder, const Microkernel& kernel,
          const PanelArguments& arguments) {
  builder.CreateCall(declare(*builder.GetInsertBlock()->getModule(), kernel),
                     std::bit_cast<ArgumentList>(arguments));
}

void emit_microkernel(const Microkernel& kernel, const Target& target, Module& module) {
  PanelEmitter(kernel, target, *declare(module.get(), kernel)).emit();
}

}  // namespace canela::cpu
