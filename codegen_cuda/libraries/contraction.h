// A contraction's nest in the terms that cuBLASLt and cuDNN share.
#pragma once

#include <optional>
#include <vector>

#include "codegen_cuda/kernel_ir.h"
#include "fusion/kernel/contraction.h"

namespace canela::cuda {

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
  /// Of the sum as it is stored. The factors have it too: a library widens them itself.
  DType dtype;
  /// Nothing if the epilogue is of another form.
  std::optional<LinearOutput> output = {};
};

/// Nothing unless the nest sums products of floats, and enough of them to repay a call.
std::optional<LibraryContraction> for_library(const KernelProgram& program, const Nest& nest);

/// The stride with which `address` walks `indices` as if they were one, outermost first.
std::optional<Dim> run_stride(const Dim& address, const std::vector<Dim>& indices);

}  // namespace canela::cuda
