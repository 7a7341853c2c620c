// A contraction's nest in the terms that cuBLASLt and cuDNN share.
#pragma once

#include <optional>
#include <vector>

#include "codegen_cuda/kernel_ir.h"
#include "fusion/kernel/contraction.h"

namespace canela::cuda {

using Indices = std::vector<Dim>;

/// `buffer[address] = alpha * sum + terms`, which is all that a nest stores.
struct LinearOutput {
  struct Term {
    double scale;
    /// Unguarded, and of the sum's dtype or of a constant that this dtype holds exactly.
    const Expr* load;
  };

  BufferId buffer;
  Dim address;
  double alpha = 1;
  std::vector<Term> terms = {};
};

struct LibraryContraction : fusion::Contraction {
  /// The dtype of the stored sum, and of the factors too: a library widens them itself.
  DType dtype;
  /// Nothing if the epilogue is not linear, so that no library can apply it.
  std::optional<LinearOutput> output = {};
};

/// Nothing unless the nest sums products of floats, and enough of them to repay a call.
std::optional<LibraryContraction> for_library(const KernelProgram& program, const Nest& nest);

/// The stride with which `address` walks `indices` as if they were one, outermost first.
std::optional<Dim> run_stride(const Dim& address, const Indices& indices);

}  // namespace canela::cuda
