#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/IR/IRBuilder.h>

#include "codegen_llvm/target/target.h"

namespace canela::cpu {

/// Shorthand for code that treats every lane alike, for operands of one length. A scalar is one
/// lane.
class Lanewise {
 public:
  using Value = llvm::Value;
  using Piece = llvm::function_ref<Value*(llvm::ArrayRef<Value*>)>;

  Lanewise(llvm::IRBuilder<>& builder, const Target& target, const Value* like)
      : builder_(builder), target_(target), like_(like->getType()) {}

 protected:
  llvm::Type* lanes_of(llvm::Type* element) const { return like_->getWithNewType(element); }
  llvm::Type* f32_type() const { return lanes_of(builder_.getFloatTy()); }
  llvm::Type* i32_type() const { return lanes_of(builder_.getInt32Ty()); }

  llvm::Constant* float32(float value) const { return llvm::ConstantFP::get(f32_type(), value); }
  llvm::Constant* int32(std::uint32_t value) const {
    return llvm::ConstantInt::get(i32_type(), value);
  }
  static llvm::Constant* same_type(const Value* x, double value) {
    return llvm::ConstantFP::get(x->getType(), value);
  }

  Value* bits_of(Value* x) { return builder_.CreateBitCast(x, i32_type()); }
  Value* float_of(Value* bits) { return builder_.CreateBitCast(bits, f32_type()); }
  Value* abs(Value* x) { return builder_.CreateUnaryIntrinsic(llvm::Intrinsic::fabs, x); }
  Value* copysign(Value* x, Value* sign) { return builder_.CreateCopySign(x, sign); }
  Value* select(Value* condition, Value* x, Value* y) {
    return builder_.CreateSelect(condition, x, y);
  }
  /// A clamp in one instruction. Both give `x` if either operand is NaN.
  Value* at_least(Value* x, Value* low) { return select(builder_.CreateFCmpOGT(low, x), low, x); }
  Value* at_most(Value* x, Value* high) { return select(builder_.CreateFCmpOLT(high, x), high, x); }

  /// Applies `function`, which takes and gives vectors of `width` lanes, to operands of any length.
  Value* in_pieces(int width, llvm::ArrayRef<Value*> operands, Piece piece);
  int length() const;

  llvm::IRBuilder<>& builder_;
  const Target& target_;

 private:
  llvm::Type* like_;
};

}  // namespace canela::cpu
