// The schedules that only decide which index fills the vector lanes, and their cost model.
#pragma once

#include <optional>

#include "codegen_llvm/kernel_ir.h"
#include "codegen_llvm/schedule/schedule.h"
#include "codegen_llvm/schedule/window.h"
#include "codegen_llvm/target/target.h"

namespace canela::cpu {

/// Accesses with a constant stride up to this are whole vectors and shuffles, not gathers.
inline constexpr std::int64_t kMaxShuffledStride = 8;

/// A nest whose indices are in the order that its schedule wants: the one for the lanes is last.
struct VectorNest {
  /// One of `rows`, `lanes`, `transposed` and `window`.
  Schedule::Kind kind;
  Nest nest;
  std::optional<Window> window = {};
};

/// The schedules of the kinds `rows`, `lanes` and `transposed`, cheapest first. There is at least
/// one. Costing them may add local buffers to the program.
std::vector<Candidate> general_candidates(KernelProgram& program, const Target& target,
                                          const Nest& nest);
Candidate window_candidate(const KernelProgram& program, const Target& target, const Nest& nest,
                           const Window& window);

/// Applies a general schedule, or that of a window.
VectorNest vectorize(KernelProgram& program, const Target& target, Nest nest,
                     const Schedule& schedule);
/// Applies the window schedule if the nest is a window, and else the cheapest general one.
VectorNest vectorize(KernelProgram& program, const Target& target, Nest nest);

/// Adds the symbols that make the nest's strides short, if it has enough work for that to matter.
void add_short_sizes(const KernelProgram& program, const Nest& nest, ir::Shape& symbols);

/// How far `address` moves for every `repeats` steps of `index`, if it stays still between them and
/// that is 1, as with a channel multiplier, or `repeats`, as in a grouped convolution. Otherwise 0.
int step_of_repeats(const Dim& address, const Dim& index, int repeats);
/// The index of `address`, other than `lane`, that goes through `size` consecutive elements.
std::optional<Dim> member_of_group(const Dim& address, const Dim& lane, int size);
/// Whether the load is contiguous along `across`, and far from it along `lane`.
bool needs_transposing(const Expr& load, const Dim& lane, const Dim& across);
/// Whether the load picks its lanes from one row, so that a permutation may serve for a gather.
bool may_permute(const Expr& load, const Dim& lane, const Target& target);
/// Whether the `lanes` schedule unrolls the stage's loops.
bool is_narrow(const Stage& stage);
/// How many of the stage's last loops the `rows` schedule unrolls, to interleave their stores. The
/// loop before them fills the lanes.
std::size_t unrolled_in_row(const Stage& stage);

/// The time for one iteration, in additions, with every access contiguous.
std::int64_t cost_of(const Stage& stage);

}  // namespace canela::cpu
