#include "codegen_llvm/schedule/work_items.h"

namespace canela::cpu {

using llvm::Value;

void WorkItems::in_runs(std::span<const Dim> outer, const Dim& inner_count,
                        const std::function<void(Value*, Value*)>& run) {
  count_ = trip_count(outer) * inner_count;
  if (begin_ == nullptr) {
    return loops_.each(outer, [&] { run(builder_.getInt64(0), loops_.emit(inner_count)); });
  }
  if (outer.empty()) return run(begin_, end_);

  // Dividing once, then counting like an odometer.
  Value* length = loops_.emit(inner_count);
  Value* first_row = builder_.CreateUDiv(begin_, length);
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
  Value* last_row = builder_.CreateUDiv(builder_.CreateSub(end_, one), length);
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
    run(builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smax, builder_.CreateSub(begin_, start),
                                       zero),
        loops_.smaller(builder_.CreateSub(end_, start), length));
  });
}

void WorkItems::one_by_one(std::span<const Dim> indices, const std::function<void()>& body) {
  if (indices.empty()) return body();
  in_runs(indices.first(indices.size() - 1), extent_of(indices.back()),
          [&](Value* begin, Value* end) {
            loops_.range(begin, end, 1, [&](Value* position) {
              loops_.bind(indices.back(), position);
              body();
            });
          });
}

}  // namespace canela::cpu
