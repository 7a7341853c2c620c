// The polynomials are minimax fits of the final error, by Lawson's iteration, with the coefficients
// rounded to float32 one at a time and the rest refitted.
#include "codegen_llvm/emit/vector_math.h"

#include <fmt/core.h>
#include <llvm/IR/Module.h>

#include <limits>
#include <numbers>

namespace canela::cpu {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLog2E = std::numbers::log2e_v<float>;
constexpr float kLn2 = std::numbers::ln2_v<float>;
// Cody-Waite: ln 2 in two parts, the first so short that its product with an exponent is exact.
constexpr float kLn2High = 0.693359375F;
constexpr float kLn2Low = -2.12194440e-4F;
// Adding this rounds a float to an integer, and leaves that integer in the low bits.
constexpr float kRounder = 0x1.8p23F;
constexpr float kBias = 127;

bool is_double(const llvm::Value* x) { return x->getType()->getScalarType()->isDoubleTy(); }

}  // namespace

llvm::Value* VectorMath::multiply_add(Value* x, Value* y, Value* addend) {
  if (!target_.has_fma) return builder_.CreateFAdd(builder_.CreateFMul(x, y), addend);
  return builder_.CreateIntrinsic(llvm::Intrinsic::fma, {x->getType()}, {x, y, addend});
}

llvm::Value* VectorMath::polynomial(Value* x, std::initializer_list<float> coefficients) {
  Value* sum = nullptr;
  for (const float coefficient : llvm::reverse(coefficients)) {
    sum = sum == nullptr ? float32(coefficient) : multiply_add(sum, x, float32(coefficient));
  }
  return sum;
}

VectorMath::Exponential VectorMath::split_exp(Value* x, float most, float bias, float scale) {
  // Only n needs an upper bound: past it r grows, and the result is infinite all the same. As r
  // also carries a NaN, the bound may be an integer minimum, which leaves the multipliers free.
  Value* bounded = !target_.has_rounding
                       ? at_most(x, float32(most))
                       : float_of(builder_.CreateBinaryIntrinsic(llvm::Intrinsic::smin, bits_of(x),
                                                                 bits_of(float32(most))));
  Value* rounder = float32(kRounder + bias);
  Value* shifted = multiply_add(bounded, float32(kLog2E), rounder);
  Value* n = builder_.CreateFSub(shifted, rounder);
  Value* r = multiply_add(n, float32(-kLn2Low), multiply_add(n, float32(-kLn2High), x));
  return {polynomial(r, {scale, scale * 0.999999464F, scale * 0.499991447F, scale * 0.166681737F,
                         scale * 0.0418985449F, scale * 0.00826265104F}),
          bits_of(shifted)};
}

// The power is applied in two halves, so that the last product rounds to a subnormal or overflows
// as it should.
llvm::Value* VectorMath::exp(Value* x) {
  if (is_double(x)) return sleef("exp", x);
  // Here n is -254 and both halves are zero, so a masked logit makes no subnormal on its way.
  const auto [fraction, exponent] = split_exp(at_least(x, float32(-176)), 90, 2 * kBias, 1);
  Value* half = builder_.CreateAnd(builder_.CreateShl(exponent, 22), 0x7f800000);
  Value* rest = builder_.CreateSub(builder_.CreateShl(exponent, 23), half);
  return builder_.CreateFMul(builder_.CreateFMul(fraction, float_of(half)), float_of(rest));
}

// Computes 2 exp(r) * 2^(n - 1), since n reaches 128 before the result overflows.
llvm::Value* VectorMath::normal_exp(Value* x) {
  const auto [fraction, exponent] = split_exp(x, 89, kBias - 1, 2);
  return builder_.CreateFMul(fraction, float_of(builder_.CreateShl(exponent, 23)));
}

// log(x) = log(1 + f) + n ln 2, with 1 + f between the square roots of 1/2 and 2.
llvm::Value* VectorMath::log(Value* x) {
  if (is_double(x)) return sleef("log", x);
  Value* is_subnormal = builder_.CreateFCmpOLT(x, float32(0x1p-126F));
  // Read as an integer, a subnormal is its own value times 2^149.
  Value* bits = bits_of(select(is_subnormal, builder_.CreateSIToFP(bits_of(x), f32_type()), x));
  Value* root_half = bits_of(float32(std::numbers::sqrt2_v<float> / 2));
  Value* offset = builder_.CreateSub(bits, root_half);
  Value* exponent = builder_.CreateSub(builder_.CreateAShr(offset, 23),
                                       select(is_subnormal, int32(149), int32(0)));
  Value* fraction = float_of(builder_.CreateAdd(builder_.CreateAnd(offset, 0x7fffff), root_half));
  Value* f = builder_.CreateFSub(fraction, float32(1));
  Value* tail = polynomial(f, {-0.499999911F, 0.333339453F, -0.250017732F, 0.199622333F,
                               -0.165703982F, 0.149165332F, -0.143071473F, 0.0873751193F});
  Value* result = multiply_add(builder_.CreateSIToFP(exponent, f32_type()), float32(kLn2),
                               multiply_add(builder_.CreateFMul(f, f), tail, f));
  result = select(builder_.CreateFCmpOEQ(x, float32(0)), float32(-kInfinity), result);
  result = select(builder_.CreateFCmpOEQ(x, float32(kInfinity)), x, result);
  return float_of(select(builder_.CreateFCmpULT(x, float32(0)), int32(~0U), bits_of(result)));
}

// 1 / (1 + exp(-x)) would overflow while the result is still a subnormal. So float64 takes e / (1 +
// e) with e = exp(x) for a negative x, and float32 scales both sides by 2^-64.
llvm::Value* VectorMath::sigmoid(Value* x) {
  if (is_double(x)) {
    Value* e = exp(builder_.CreateFNeg(abs(x)));
    Value* one = same_type(x, 1);
    Value* is_negative = builder_.CreateFCmpOLT(x, same_type(x, 0));
    return builder_.CreateFDiv(select(is_negative, e, one), builder_.CreateFAdd(e, one));
  }
  // Between these bounds 2^(n - 64) is normal, and past them the result is already 1 or 0.
  const auto [fraction, exponent] =
      split_exp(at_least(builder_.CreateFNeg(x), float32(-40)), 132, kBias - 64, 1);
  Value* one = float32(0x1p-64F);
  return builder_.CreateFDiv(
      one, multiply_add(fraction, float_of(builder_.CreateShl(exponent, 23)), one));
}

// |tanh(x)| = -e / (e + 2), where e = expm1(-2|x|) = 2^n expm1(2r) + (2^n - 1).
llvm::Value* VectorMath::tanh(Value* x) {
  if (is_double(x)) return sleef("tanh", x);
  Value* magnitude = at_most(abs(x), float32(10));
  Value* rounder = float32(kRounder + kBias);
  Value* shifted = multiply_add(magnitude, float32(-2 * kLog2E), rounder);
  Value* power = float_of(builder_.CreateShl(bits_of(shifted), 23));
  // One part of ln 2 is enough, as its error shrinks with 2^n.
  Value* r = multiply_add(builder_.CreateFSub(shifted, rounder), float32(-kLn2 / 2),
                          builder_.CreateFNeg(magnitude));
  Value* slope =
      polynomial(r, {2, 1.99999988F, 1.33332372F, 0.666678965F, 0.267720342F, 0.0887722149F});
  Value* e =
      multiply_add(builder_.CreateFMul(r, power), slope, builder_.CreateFSub(power, float32(1)));
  return copysign(builder_.CreateFDiv(e, builder_.CreateFAdd(e, float32(2))), x);
}

// erf(a) = p / (p + s^2) for polynomials p and s. As s vanishes this reaches 1 and cannot pass it,
// and the rounding errors of p cancel, where those of a plain ratio would swamp GELU's 1 + erf(x).
llvm::Value* VectorMath::erf(Value* x) {
  if (is_double(x)) return sleef("erf", x);
  Value* a = at_most(abs(x), float32(4));
  Value* tail = polynomial(a, {-0.722395599F, 0.353250444F, -0.0574121736F, 0.00696644839F,
                               0.00121584523F, 0.000613894255F});
  Value* p = multiply_add(builder_.CreateFMul(a, a), tail, a);
  Value* s =
      polynomial(a, {0.941396296F, -0.871158838F, 0.303817958F, -0.0471096151F, 0.00272243167F});
  Value* sign = builder_.CreateAnd(bits_of(x), int32(0x80000000));
  return builder_.CreateFDiv(float_of(builder_.CreateXor(bits_of(p), sign)), multiply_add(s, s, p));
}

// SLEEF overflows from 1e38, or 1e307 for float64. Long before that the 1 has no effect.
llvm::Value* VectorMath::log1p(Value* x) {
  Value* is_huge = builder_.CreateFCmpOGT(x, same_type(x, 1e30));
  Value* result = sleef("log1p", select(is_huge, builder_.CreateFMul(x, same_type(x, 0x1p-8)), x));
  return select(is_huge, builder_.CreateFAdd(result, same_type(x, 8 * std::numbers::ln2)), result);
}

// SLEEF overflows where exp does, which is a little early. Out there f(x) = e^2 f(x - 2).
llvm::Value* VectorMath::hyperbolic(std::string_view name, Value* x) {
  Value* is_huge = builder_.CreateFCmpOGT(abs(x), same_type(x, is_double(x) ? 709 : 88));
  Value* nearer = builder_.CreateFSub(x, copysign(same_type(x, 2), x));
  Value* result = sleef(name, select(is_huge, nearer, x));
  Value* e_squared = same_type(x, 7.38905609893065);
  return select(is_huge, builder_.CreateFMul(result, e_squared), result);
}

// SLEEF's fmod is undefined once x / y overflows. So float32 widens, and float64 calls libm.
llvm::Value* VectorMath::fmod(Value* x, Value* y) {
  if (is_double(x)) return builder_.CreateFRem(x, y);
  llvm::Type* doubles = lanes_of(builder_.getDoubleTy());
  Value* result =
      sleef("fmod", {builder_.CreateFPExt(x, doubles), builder_.CreateFPExt(y, doubles)});
  return builder_.CreateFPTrunc(result, x->getType());
}

llvm::Value* VectorMath::sleef(std::string_view name, llvm::ArrayRef<Value*> operands) {
  const bool doubles = is_double(operands.front());
  const int width = target_.lanes() / (doubles ? 2 : 1);
  // These are SLEEF's deterministic functions. The plain ones pick a method from all the lanes.
  const std::string symbol =
      fmt::format("Sleef_{}_{}{}{}_{}{}", target_.has_fma ? "finz" : "cinz", name,
                  doubles ? 'd' : 'f', width, name == "fmod" ? "" : "u10", target_.sleef_suffix);
  return in_pieces(width, operands, [&](llvm::ArrayRef<Value*> pieces) {
    llvm::Type* vector = pieces.front()->getType();
    const llvm::SmallVector<llvm::Type*> parameters(pieces.size(), vector);
    llvm::FunctionCallee callee = builder_.GetInsertBlock()->getModule()->getOrInsertFunction(
        symbol, llvm::FunctionType::get(vector, parameters, /*isVarArg=*/false));
    auto* function = llvm::cast<llvm::Function>(callee.getCallee());
    function->setDoesNotAccessMemory();
    function->setDoesNotThrow();
    function->setSpeculatable();
    function->setWillReturn();
    return builder_.CreateCall(callee, pieces);
  });
}

}  // namespace canela::cpu
