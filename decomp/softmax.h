#pragma once

#include "decomp/vocabulary.h"

namespace canela::decomp {

/// The two reductions of a softmax, which its logarithm and the cross entropy share.
class Softmax {
 public:
  Softmax(Value logits, std::int64_t axis) {
    const Ints axes = reduction_axes({axis}, logits.rank());
    largest_ = max_over(logits, axes);
    weights_ = prim::exp(shifted(logits));
    total_ = sum_over(weights_, axes);
  }

  Value probabilities() const { return weights_ * (1 / total_); }
  /// Takes all of the logits, or one picked from each row.
  Value log_probability(Value logits) const { return shifted(logits) - prim::log(total_); }

 private:
  // Paddle's floor, which keeps a masked entry's logarithm finite.
  static constexpr int kLowestShifted = -64;

  Value shifted(Value logits) const { return larger(logits - largest_, kLowestShifted); }

  Value largest_;
  Value weights_;
  Value total_;
};

}  // namespace canela::decomp
