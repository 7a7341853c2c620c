#pragma once

#include <optional>

#include "codegen_llvm/schedule/window.h"
#include "codegen_llvm/target/target.h"
#include "fusion/kernel/kernel.h"

namespace canela::cpu {

using ir::Dim;

/// Accesses with a constant stride up to this are whole vectors and shuffles, not gathers.
inline constexpr std::int64_t kMaxShuffledStride = 8;

/// How a nest maps onto vector lanes. Scheduling reorders the nest's indices to suit.
struct Schedule {
  enum class Kind : std::uint8_t {
    /// One tile at a time; each stage's innermost loop fills the lanes. Row and full reductions.
    rows,
    /// Each lane is a tile along the last tile index. Pointwise, columns and narrow inner axes.
    lanes,
    /// As `lanes`, in blocks. Loads that run along the last tile index but one are transposed.
    transposed,
    /// As `lanes`, for a block of neighbouring windows at once.
    window,
  };

  Kind kind;
  fusion::Nest nest;
  std::optional<Window> window = {};
};

/// Picks the cheapest schedule for a nest. It may add local buffers.
Schedule choose_schedule(fusion::KernelProgram& program, const Target& target, fusion::Nest nest);

/// Gives each of the long copies in a nest, such as the parts of a split, a nest of its own.
void separate_copies(const fusion::KernelProgram& program, fusion::Kernel& kernel);

/// Splits the kernel's reductions that would otherwise use few threads, or stride through memory.
void split_reductions(fusion::KernelProgram& program, const Target& target, fusion::Kernel& kernel);

/// The symbols that make strides short in the example call, in nests with enough work to matter.
/// Only as constants would they get shuffles instead of gathers.
ir::Shape short_dynamic_sizes(const fusion::KernelProgram& program);

/// Whether `address` moves on by one element for every `repeats` steps of `index`.
bool repeats_along(const Dim& address, const Dim& index, int repeats);
/// Whether the load is contiguous along `across`, and far from it along `lane`.
bool needs_transposing(const fusion::Expr& load, const Dim& lane, const Dim& across);
/// Whether the load picks its lanes from one row, so that a permutation may serve for a gather.
bool may_permute(const fusion::Expr& load, const Dim& lane, const Target& target);
/// Whether the `lanes` schedule unrolls the stage's loops.
bool is_narrow(const fusion::Stage& stage);
/// How many of the stage's last loops the `rows` schedule unrolls, to interleave their stores. The
/// loop before them fills the lanes.
std::size_t unrolled_in_row(const fusion::Stage& stage);

/// The time for one iteration, in additions, with every access contiguous.
std::int64_t cost_of(const fusion::Stage& stage);

}  // namespace canela::cpu
