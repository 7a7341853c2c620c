#pragma once

#include <initializer_list>
#include <string_view>

#include "codegen_llvm/emit/lanewise.h"

namespace canela::cpu {

/// Functions of float32 or float64 lanes. A lane's result depends neither on the other lanes nor on
/// how many there are.
class VectorMath : private Lanewise {
 public:
  using Lanewise::Lanewise;

  // These are inlined polynomials for float32, and call SLEEF for float64.
  Value* exp(Value* x);
  Value* log(Value* x);
  Value* sigmoid(Value* x);
  Value* tanh(Value* x);
  Value* erf(Value* x);

  /// `exp` in fewer instructions, for float32 that is NaN or at least `kLeastOfNormalExp`.
  Value* normal_exp(Value* x);
  static constexpr double kLeastOfNormalExp = -86;

  // From SLEEF, with the ranges that it leaves out filled in.
  Value* log1p(Value* x);
  Value* sinh(Value* x) { return hyperbolic("sinh", x); }
  Value* cosh(Value* x) { return hyperbolic("cosh", x); }
  Value* fmod(Value* x, Value* y);

  /// SLEEF's function of this C name, within 1 ULP.
  Value* sleef(std::string_view name, llvm::ArrayRef<Value*> operands);

  /// x * y + addend, fused where the target has FMA.
  Value* multiply_add(Value* x, Value* y, Value* addend);

 private:
  /// Horner's rule. The first coefficient is the constant term.
  Value* polynomial(Value* x, std::initializer_list<float> coefficients);
  /// exp(x) = exp(r) * 2^n, where x = r + n ln 2.
  struct Exponential {
    Value* fraction;  // scale * exp(r)
    Value* exponent;  // An integer whose low bits are n + bias.
  };
  /// The range reduction. n goes no higher than it does for x = `most`.
  Exponential split_exp(Value* x, float most, float bias, float scale);
  Value* hyperbolic(std::string_view name, Value* x);
};

}  // namespace canela::cpu
