#pragma once

#include "decomp/autodiff/pullback.h"

namespace canela::decomp {

/// Gives `weights`, a softmax of `logits`, the closed-form gradient, which reads only `weights`.
inline Value as_softmax(Value weights, Value logits, const Ints& axes) {
  return with_gradient(weights, logits,
                       [=](Value g) { return weights * (g - sum_over(g * weights, axes)); });
}

/// The two reductions of a softmax, which its logarithm and the cross entropy share.
class Softmax {
 public:
  Softmax(Value logits, std::int64_t axis)
      : logits_(logits), axes_(reduction_axes({axis}, logits.rank())) {
    largest_ = detached(max_over(logits, axes_));
    weights_ = prim::exp(shifted(logits));
    total_ = sum_over(weights_, axes_);
  }

  Value probabilities() const { return as_softmax(weights_ * (1 / total_), logits_, axes_); }
  /// `logits` is either the whole input, or one element picked from each row of it.
  Value log_probability(Value logits) const { return shifted(logits) - prim::log(total_); }

 private:
  // Paddle's floor, which keeps a masked entry's logarithm finite.
  static constexpr int kLowestShifted = -64;

  Value shifted(Value logits) const { return larger(logits - largest_, kLowestShifted); }

  Value logits_;
  Ints axes_;
  Value largest_;
  Value weights_;
  Value total_;
};

}  // namespace canela::decomp
