// A contraction's nest in the terms that cuBLASLt and cuDNN share.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "fusion/kernel/kernel.h"

namespace canela::cuda {

using ir::Dim;

/// `buffer[address] = alpha * sum + terms`, which is all that a nest stores.
struct LinearOutput {
  struct Term {
    double scale;
    /// Unguarded, and of the sum's dtype or of a constant that this dtype holds exactly.
    const fusion::Expr* load;
  };

  fusion::BufferId buffer;
  Dim address;
  double alpha = 1;
  std::vector<Term> terms = {};
};

/// For each point of `tile`, the sum over `loops` of the product of the factors.
struct Contraction {
  /// Of the factors, and of the sum as it is stored.
  DType dtype;
  std::vector<Dim> tile;
  std::vector<Dim> loops;
  std::array<const fusion::Expr*, 2> factors;
  /// The address of the nest's main store.
  Dim stored = {};
  /// Nothing if the epilogue is of another form.
  std::optional<LinearOutput> output = {};
};

/// Nothing unless the nest sums products of floats, and enough of them to repay a call.
std::optional<Contraction> as_contraction(const fusion::KernelProgram& program,
                                          const fusion::Nest& nest);

/// Whether it is a load that needs no guard and no address from data.
bool is_plain_load(const fusion::Expr& expr);

/// The stride with which `address` walks `indices` as if they were one, outermost first.
std::optional<Dim> run_stride(const Dim& address, const std::vector<Dim>& indices);

}  // namespace canela::cuda
