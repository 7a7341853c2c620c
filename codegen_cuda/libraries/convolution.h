// Sees a contraction as a channels-last convolution, as cuDNN takes it.
#pragma once

#include <optional>

#include "codegen_cuda/libraries/contraction.h"
#include "runtime/cuda/library_call.h"

namespace canela::cuda {

/// Copies, in the kernel's `prepare` step, the factors that cannot be read in place, and orders the
/// tile as the library would write it. False, with nothing changed, unless one factor is read
/// through overlapping windows and the convolution is not depthwise.
bool lay_out_convolution(KernelProgram& program, fusion::Kernel& kernel,
                         LibraryContraction& contraction);

/// The call that does all of it in place.
std::optional<Convolution> as_convolution(const KernelProgram& program,
                                          const LibraryContraction& contraction);

}  // namespace canela::cuda
