#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "canela/tensor.h"
#include "codegen_llvm/emit/elementwise.h"
#include "codegen_llvm/jit/jit.h"
#include "codegen_llvm/jit/library.h"

namespace canela::cpu {

/// `out[i] = body(x[i], y[i])`, `lanes` elements at a time. One lane is a scalar.
struct TestLoop {
  DType from;
  DType to;
  int lanes;
  std::function<llvm::Value*(Elementwise&, llvm::Value* x, llvm::Value* y)> body;

  static TestLoop of(ir::OpKind op, DType dtype, int lanes);
};

/// An optimized module in which loop i is the function "loop<i>".
Module build_loops(const std::vector<TestLoop>& loops, const Target& target);

class CompiledLoops {
 public:
  CompiledLoops(std::vector<TestLoop> loops, const Target& target);

  /// The size of `x` and `y` is a multiple of the loop's lanes.
  Tensor run(std::size_t index, const Tensor& x, const Tensor& y) const;

 private:
  std::vector<TestLoop> loops_;
  Library library_;
};

/// The distance in units of the last place that `expected` has in `dtype`. Infinite if only one is
/// NaN or if their signs differ. Infinity counts as the value after the largest.
double ulp_error(double actual, double expected, DType dtype);

}  // namespace canela::cpu
