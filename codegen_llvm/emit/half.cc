#include "codegen_llvm/emit/half.h"

#include <llvm/IR/PatternMatch.h>

#include <algorithm>

#include "codegen_llvm/target/x86.h"

namespace canela::cpu {
namespace {

// A float16 has 13 fewer bits of fraction than a float32, and an exponent bias smaller by 112.
constexpr int kDroppedBits = 13;
constexpr std::uint32_t kRebias = 112 << 23;
constexpr float kSmallestNormalF16 = 0x1p-14F;

}  // namespace

llvm::Value* HalfConversion::widen(Value* bits, DType dtype) {
  if (dtype == bf16) return float_of(builder_.CreateShl(builder_.CreateZExt(bits, i32_type()), 16));
  if (!target_.has_f16_conversions) return widen_f16_with_integers(bits);
  Value* half = builder_.CreateBitCast(bits, lanes_of(builder_.getHalfTy()));
  // Without the fence LLVM moves later operations into float16, which it does lane by lane.
  return builder_.CreateArithmeticFence(builder_.CreateFPExt(half, f32_type()), f32_type());
}

llvm::Value* HalfConversion::narrow(Value* x, DType dtype) {
  // A result is rounded and then stored, and LLVM cannot see that the second conversion is idle.
  using namespace llvm::PatternMatch;
  Value* widened = nullptr;
  if (dtype == f16 &&
      match(x, m_Intrinsic<llvm::Intrinsic::arithmetic_fence>(m_FPExt(m_Value(widened))))) {
    return builder_.CreateBitCast(widened, lanes_of(builder_.getInt16Ty()));
  }
  if (dtype == f16 && target_.has_f16_conversions) return narrow_f16_with_f16c(x);
  Value* bits = dtype == f16 ? narrow_f16_with_integers(x) : builder_.CreateLShr(bits_of(x), 16);
  return builder_.CreateTrunc(bits, lanes_of(builder_.getInt16Ty()));
}

llvm::Value* HalfConversion::round(Value* x, DType dtype) {
  if (dtype == f16) return widen(narrow(x, f16), f16);
  Value* bits = bits_of(x);
  Value* is_odd = builder_.CreateAnd(builder_.CreateLShr(bits, 16), 1);
  Value* rounded = builder_.CreateAdd(builder_.CreateAdd(bits, int32(0x7fff)), is_odd);
  Value* result = select(builder_.CreateFCmpUNO(x, x), int32(~0U), rounded);
  return float_of(builder_.CreateAnd(result, int32(0xffff0000)));
}

llvm::Value* HalfConversion::widen_f16_with_integers(Value* bits) {
  Value* extended = builder_.CreateSExt(bits, i32_type());
  Value* magnitude = builder_.CreateAnd(extended, 0x7fff);
  Value* normal = builder_.CreateAdd(builder_.CreateShl(magnitude, kDroppedBits), int32(kRebias));
  Value* not_finite = builder_.CreateOr(normal, 0x7f800000);
  Value* subnormal =
      builder_.CreateFMul(builder_.CreateSIToFP(magnitude, f32_type()), float32(0x1p-24F));
  Value* result = select(builder_.CreateICmpSLT(magnitude, int32(0x7c00)), normal, not_finite);
  result = select(builder_.CreateICmpSLT(magnitude, int32(0x0400)), bits_of(subnormal), result);
  return float_of(builder_.CreateOr(result, builder_.CreateAnd(extended, int32(0x80000000))));
}

llvm::Value* HalfConversion::narrow_f16_with_integers(Value* x) {
  // 65536 comes out as infinity.
  Value* magnitude = at_most(abs(x), float32(65536));
  Value* bits = bits_of(magnitude);
  Value* is_odd = builder_.CreateAnd(builder_.CreateLShr(bits, kDroppedBits), 1);
  Value* rounded = builder_.CreateAdd(builder_.CreateAdd(bits, int32(0xfff - kRebias)), is_odd);
  Value* normal = builder_.CreateLShr(rounded, kDroppedBits);
  // The last place of 0.5 is that of a subnormal float16, so the addition does the rounding.
  Value* subnormal = builder_.CreateSub(bits_of(builder_.CreateFAdd(magnitude, float32(0.5))),
                                        bits_of(float32(0.5)));
  Value* result =
      select(builder_.CreateFCmpOLT(magnitude, float32(kSmallestNormalF16)), subnormal, normal);
  result = select(builder_.CreateFCmpUNO(x, x), int32(0x7e00), result);
  return builder_.CreateOr(result, builder_.CreateAnd(builder_.CreateLShr(bits_of(x), 16), 0x8000));
}

llvm::Value* HalfConversion::narrow_f16_with_f16c(Value* x) {
  const int width = std::clamp(length(), 8, target_.lanes());
  return in_pieces(width, x, [&](llvm::ArrayRef<Value*> piece) {
    return x86::to_float16(builder_, piece.front());
  });
}

}  // namespace canela::cpu
