// Keeps the values that pass between the stages of a tile out of memory.
#pragma once

#include <vector>

#include "fusion/kernel/kernel.h"

namespace canela::cuda {

/// The same work, in the form that schedules start from:
/// - Short static loops are unrolled, so a reduction may have several stores to one address.
/// - Stages with equal extents have the same loops, and use what an earlier one computed in the
/// same
///   iteration in place of loading it.
/// - A reduction's result is loaded at its store's address. Nothing else is local to a tile.
/// - What is left of a nest that does not reduce has no loops, if its stages agree on them.
fusion::Nest forwarded(fusion::KernelProgram& program, fusion::Nest nest);

/// For each stage, the values of its iterations that a later stage with the same loops uses again.
std::vector<std::vector<const fusion::Expr*>> reused_values(const fusion::Nest& nest);

/// Repeats the stores for each of `values`, which stand in for `index`.
void unroll(fusion::KernelProgram& program, fusion::Stage& stage, const ir::Dim& index,
            const std::vector<ir::Dim>& values);

/// About how many instructions one iteration has.
std::int64_t code_size(const fusion::Stage& stage);
std::int64_t code_size(const fusion::Nest& nest);

}  // namespace canela::cuda
