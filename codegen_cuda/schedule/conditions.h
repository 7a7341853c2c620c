#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "codegen_cuda/kernel_ir.h"

namespace canela::cuda {

/// `indices * stride`. The stride has no index, and `indices` is 1 or a product of atoms with one.
struct StridedTerm {
  Dim indices;
  Dim stride;
};
/// Splits `dim` into such terms. The last is the part that has no index.
std::vector<StridedTerm> strided_terms(const Dim& dim);

/// What a kernel assumes of the sizes of a call.
class Conditions {
 public:
  void require_nonnegative(const Dim& size);
  /// Makes all of `dims` multiples of `factor` at every value of their indices. If no sizes would
  /// do that, returns false and changes nothing.
  bool require_multiples(const std::vector<Dim>& dims, std::int64_t factor);

  bool can_hold() const;
  bool has_multiples() const { return !multiples_.empty(); }
  /// Every condition, as a dim that must be at least 0.
  ir::Shape all() const;

 private:
  using Multiples = std::vector<std::pair<Dim, std::int64_t>>;
  static bool add_multiple(const Dim& dim, std::int64_t factor, Multiples& multiples);

  ir::Shape nonnegative_;
  Multiples multiples_;
};

}  // namespace canela::cuda
