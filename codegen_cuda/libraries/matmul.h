// Sees a contraction as a batch of matrix products, as cuBLASLt takes them.
#pragma once

#include <optional>

#include "codegen_cuda/libraries/contraction.h"
#include "runtime/cuda/library_call.h"

namespace canela::cuda {

/// Copies, in the kernel's `prepare` step, the factors that cannot be read in place, and orders the
/// tile as the library would write it. False, with nothing changed, if that would not pay.
bool lay_out_matmul(KernelProgram& program, fusion::Kernel& kernel,
                    LibraryContraction& contraction);

/// The call that does all of it in place.
std::optional<Matmul> as_matmul(const LibraryContraction& contraction);

}  // namespace canela::cuda
