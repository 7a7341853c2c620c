// Gathers, and the routines (scatter, scan, sort, nonzero) wrapped for any rank and dtype.
#pragma once

#include "decomp/vocabulary.h"

namespace canela::decomp {

/// Counts a negative index from the end.
Value wrapped(Value index, const Dim& size);
/// Counts a negative index from the end, and fails the call if it is out of range.
Value checked_position(Value index, const Dim& size);
/// Turns a column `[n, 1]` of indices, which Paddle accepts, into a vector.
Value as_vector(Value index);
Value flattened(Value x);
Value with_trailing_ones(Value x, std::size_t count);
/// The index on each axis of `shape`, for row-major positions in it.
Values coordinates_of(Value positions, const Shape& shape);
/// NumPy's `x[:, ..., chosen[0], chosen[1], ...]`, with the first index on axis `first`.
Value indexed(Value x, std::size_t first, const Values& chosen, const Shape& index_shape);
/// The slices of x at a vector of positions.
Value slices_at(Value x, std::size_t axis, Value positions);
/// x moved `distance` places towards the end of an axis, with `fill` in the places that it leaves.
Value delayed(Value x, std::size_t axis, const Dim& distance, Scalar fill);
/// int32, which fills twice the lanes, unless a count of up to `limit` needs int64.
DType counting_dtype(Graph& graph, const Dim& limit);

/// x in the narrowest dtype that routines compute in.
Value routine_operand(Value x);
/// `prim.scatter` along any axis: slice k of `updates` goes into slice `positions[k]` of x.
Value scattered(Value x, std::size_t axis, Value positions, Value updates, const std::string& mode);
/// How often each of 0 to size - 1 occurs in a vector. Other positions are skipped.
Value occurrences(Value positions, const Dim& size);
Value scanned(Value x, std::size_t axis, const std::string& mode);
/// The first `count` positions in the stable order of x along the axis, where NaN is the largest.
Value sorted_positions(Value x, std::size_t axis, const Dim& count, bool descending = false);
/// The first true position along the axis, or its size if there is none. The axis keeps size 1.
Value first_position(Value holds, std::size_t axis);

/// The non-zero elements of a flattened tensor, as runs that start at `runs[i] * length`.
struct TrueRuns {
  Value runs;
  Dim length;
  /// The number of runs, true or not.
  Dim total;

  Value positions() const;
};
/// Observes the number of true runs. A mask and its broadcasts along trailing axes share that size.
TrueRuns true_runs(Value mask);

}  // namespace canela::decomp
