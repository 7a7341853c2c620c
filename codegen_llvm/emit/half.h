#pragma once

#include "canela/dtype.h"
#include "codegen_llvm/emit/lanewise.h"

namespace canela::cpu {

/// Converts between float32 and the 16 bits of a float16 or bfloat16. LLVM's own conversions would
/// call helpers in the compiler's runtime library.
class HalfConversion : private Lanewise {
 public:
  using Lanewise::Lanewise;

  Value* widen(Value* bits, DType dtype);
  /// `x` is already a value that `dtype` holds.
  Value* narrow(Value* x, DType dtype);
  /// The nearest value of `dtype`, halves to even, still as a float32.
  Value* round(Value* x, DType dtype);

 private:
  Value* widen_f16_with_integers(Value* bits);
  Value* narrow_f16_with_integers(Value* x);
  Value* narrow_f16_with_f16c(Value* x);
};

}  // namespace canela::cpu
