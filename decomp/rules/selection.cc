// The rules of ops/selection.yaml.
#include "decomp/rules.gen.h"
#include "decomp/support/positions.h"

namespace canela::decomp::rules {
namespace {

// Row j holds element j of every slice along the axis.
Value slices_as_columns(Value x, std::size_t axis) {
  return reshaped(moved_axis(x, axis, x.rank() - 1),
                  {ir::product(spliced(x.shape(), axis, 1, {})), x.size(axis)});
}

// One key for each column, in their lexicographic order. Each round ranks the keys of every row,
// and merges the ranks of neighbouring rows.
Value lexicographic_keys(Value columns) {
  Graph& graph = columns.graph();
  const Dim count = columns.size(1);
  Value keys = routine_operand(columns);
  while (!graph.shapes().decide_at_least(1, keys.size(0), true)) {
    const Value ascending = picked_along(keys, 1, sorted_positions(keys, 1, count));
    const Dim pairs = ceil_div(keys.size(0), 2);
    const Value padding = filled(graph, {pairs * 2 - keys.size(0), count}, std::int64_t{0}, i64);
    const Value ranks = joined({prim::search(ascending, keys, false), padding}, 0);
    keys = slice_along(ranks, 0, 0, pairs, 2) * size_value(graph, count) +
           slice_along(ranks, 0, 1, pairs, 2);
  }
  return flattened(keys.size(0) == 1 ? keys : sum_over(keys, {0}));
}

// The run-length encoding of a matrix's columns: each stretch is a run of equal ones.
struct Stretches {
  Value starts;
  /// For each column, the stretch that it lies in.
  Value owners;
  Value lengths;
};

Stretches stretches_of(Value columns) {
  Graph& graph = columns.graph();
  const Dim count = columns.size(1);
  const Value differs = ne(columns, delayed(columns, 1, 1, std::int64_t{0}));
  const Value is_start = eq(prim::iota(graph, count), 0) |
                         flattened(columns.size(0) == 1 ? differs : max_over(differs, {0}));
  const Value starts = true_runs(is_start).positions();
  const Value bounds = joined({starts, reshaped(size_value(graph, count), {1})}, 0);
  return {starts, scanned(as(is_start, i64), 0, "add") - 1,
          slice_along(bounds, 0, 1, starts.size(0)) - starts};
}

// With no axis, the elements are the slices.
std::pair<Value, std::size_t> sliced_along(Value x, const Ints& axis) {
  if (axis.empty()) return {flattened(x), 0};
  if (axis.size() > 1) fail("expected at most one axis, got {}", axis.size());
  return {x, checked_axis(axis.front(), x.rank())};
}

}  // namespace

Value nonzero(Value condition) {
  require_min_rank(condition, 1, "condition");
  const Value positions = with_trailing_ones(true_runs(condition).positions(), 1);
  return joined(coordinates_of(positions, condition.shape()), 1);
}

Value masked_select(Value x, Value mask) {
  if (mask.dtype() != boolean) fail("expected a bool 'mask', got {}", mask.type().str());
  const Values both = broadcast_together({x, mask});
  const auto [runs, length, total] = true_runs(both[1]);
  if (length == 1) return slices_at(flattened(both[0]), 0, runs);
  return flattened(slices_at(reshaped(both[0], {total, length}), 0, runs));
}

Value repeat_interleave_with_tensor_index(Value x, Value repeats, std::int64_t axis,
                                          std::int64_t output_size) {
  const std::size_t along = checked_axis(axis, x.rank());
  repeats = indices(read_as(repeats, {x.size(along)}, "repeats"), "repeats");
  repeats = checked(repeats, repeats >= 0, "expected no negative entry in 'repeats'");
  const Dim total = observed_size(sum_over(repeats, {0}), "the sum of 'repeats'");
  if (output_size > 0) shapes(x).require_equal(total, output_size, "the sum of 'repeats'");
  // A position's source is the number of slices that end at or before it.
  return slices_at(x, along, scanned(occurrences(scanned(repeats, 0, "add"), total), 0, "add"));
}

Values unique(Value x, const Ints& axis, DType dtype, bool is_sorted) {
  if (!is_sorted) unsupported("results in the order in which they first occur");
  const auto [source, along] = sliced_along(x, axis);
  const Value columns = slices_as_columns(source, along);
  const Value order = sorted_positions(lexicographic_keys(columns), 0, columns.size(1));
  const auto [starts, owners, lengths] = stretches_of(slices_at(columns, 1, order));
  const Value firsts = slices_at(order, 0, starts);
  return {slices_at(source, along, firsts), as(firsts, dtype),
          as(scattered(owners, 0, order, owners, "set"), dtype), as(lengths, dtype)};
}

Values unique_consecutive(Value x, const Ints& axis, DType dtype) {
  const auto [source, along] = sliced_along(x, axis);
  const auto [starts, owners, lengths] = stretches_of(slices_as_columns(source, along));
  return {slices_at(source, along, starts), as(owners, dtype), as(lengths, dtype)};
}

Value bincount(Value x, Value weights, const Dim& minlength) {
  require_rank(x, 1, "x");
  shapes(x).require_at_least(minlength, 0, "'minlength'");
  x = indices(x, "x");
  x = checked(x, x >= 0, "expected no negative entry in 'x'");
  const Dim size =
      max(observed_size(larger(max_over(x, {0}), -1) + 1, "the number of bins"), minlength);
  if (!weights) return occurrences(x, size);
  require_shape(weights, x.shape(), "weights");
  const DType dtype = weights.dtype() == f32 ? f32 : f64;
  return scattered(filled(x.graph(), {size}, 0.0, dtype), 0, x, as(weights, dtype), "add");
}

}  // namespace canela::decomp::rules
