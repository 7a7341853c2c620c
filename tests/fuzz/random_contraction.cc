#include <algorithm>
#include <limits>
#include <numeric>

#include "ir/prim.gen.h"
#include "tests/fuzz/random_builder.h"

namespace canela::fuzz {

namespace prim = ir::prim;

namespace {

// Products in one call. The interpreter takes about 50 ms for these.
constexpr std::int64_t kMaxTerms = 12'000'000;

ir::Ints axis_range(std::size_t begin, std::size_t end) {
  ir::Ints axes(end - begin);
  std::iota(axes.begin(), axes.end(), static_cast<std::int64_t>(begin));
  return axes;
}

Term with_axis_moved(const Term& x, std::size_t from, std::size_t to) {
  ir::Ints perm = axis_range(0, x.value.rank());
  perm.erase(perm.begin() + from);
  perm.insert(perm.begin() + to, static_cast<std::int64_t>(from));
  return from == to ? x : moved(prim::transpose(x.value, perm), x);
}

Term reshaped(const Term& x, const ir::Shape& shape) {
  return moved(prim::reshape(x.value, shape), x);
}

Term without_axes(const Term& x, const ir::Ints& axes) {
  ir::Shape shape = x.value.shape();
  for (std::size_t i = axes.size(); i-- > 0;) shape.erase(shape.begin() + axes[i]);
  return reshaped(x, shape);
}

}  // namespace

// Windows with padding on either side or a crop, and none if the axis is too short.
Term RandomBuilder::slide(Term x, const ir::Ints& axes, double fill, bool only_pads) {
  Shape starts;
  ir::Ints steps;
  Shape counts;
  ir::Ints dilations;
  Shape sizes;
  const bool is_square = one_in(2);
  std::int64_t size = 0;
  for (const std::int64_t axis : axes) {
    if (size == 0 || !is_square) size = only_pads ? 1 : pick({1, 1, 2, 3, 3, 3, 4, 5, 7});
    if (axes.size() > 2) size = std::min<std::int64_t>(size, 3);
    steps.push_back(only_pads ? 1 : pick({1, 1, 1, 2, 2, 3}));
    dilations.push_back(pick({1, 1, 1, 1, 2, 3}));
    const std::int64_t span = ((size - 1) * dilations.back()) + 1;
    const auto margin = [&] { return pick<std::int64_t>({0, 0, span / 2, span / 2, span, 1, -1}); };
    const std::int64_t before = margin();
    std::int64_t after = one_in(3) ? margin() : before;
    after = std::max(after, one_in(10) ? after : span - before - largest(x.value.size(axis)));
    starts.emplace_back(-before);
    counts.push_back(
        ceil_div(max(x.value.size(axis) + before + after - span + 1, 0), steps.back()));
    sizes.emplace_back(size);
  }
  return moved(prim::window(x.value, axes, starts, steps, counts, dilations, sizes, fill), x);
}

// A pad, an unfold, or most often a reduction of each window.
Term RandomBuilder::pool(Term x) {
  const std::size_t rank = x.value.rank();
  const std::size_t first = rank > 2 && !one_in(4) ? pick({1, 2, 2}) : below(rank);
  const std::size_t count = std::min<std::size_t>(rank - first, pick({1, 2, 2, 2, 3}));
  const ir::Ints axes = axis_range(first, first + count);
  const ir::Ints taps = axis_range(rank, rank + count);
  const bool only_pads = one_in(6);
  const bool has_infinite_fill = !only_pads && ir::is_float(x.value.dtype()) && one_in(3);
  x.bound = std::max(x.bound, 3.0);
  const double fill =
      has_infinite_fill ? -std::numeric_limits<double>::infinity() : pick({0, 0, 3});
  const Term windows = slide(x, axes, fill, only_pads);
  if (largest(windows.value.numel()) > 2 * kMaxElements) return x;
  if (only_pads) return without_axes(windows, taps);
  if (has_infinite_fill) {
    const Term top = moved(prim::reduce_max(windows.value, taps), x);
    return clamp(without_axes(top, taps), std::ceil(x.bound));
  }
  if (one_in(6)) return windows;
  return without_axes(reduce(windows, taps, /*is_broadcast_back=*/false), taps);
}

// Often enough to cross register tiles. Some differ from call to call.
ir::Dim RandomBuilder::some_columns(const Dim& terms_in_each) {
  const auto choose = [&](std::int64_t terms) {
    const std::int64_t count = pick({1, 2, 3, 5, 8, 16, 17, 24, 31, 32, 48, 49, 64, 65, 100, 150});
    return std::clamp<std::int64_t>(kMaxTerms / std::max<std::int64_t>(terms, 1), 1, count);
  };
  if (free_symbols_.empty() || !one_in(4)) return choose(largest(terms_in_each));
  Dim columns = new_symbol(0, /*may_be_one=*/false);
  for (ir::Bindings& sizes : sizes_) {
    sizes[columns.str()] = one_in(12) ? 0 : choose(evaluate(terms_in_each, sizes));
  }
  input(boolean, {columns}, 0, /*may_repeat=*/false);
  return columns;
}

// An input or a constant, perhaps behind views and arithmetic.
Term RandomBuilder::weights(DType dtype, const Shape& shape) {
  if (one_in(8)) return operand(dtype, shape);
  if (one_in(3)) {
    const std::size_t from = below(shape.size());
    const std::size_t to = below(shape.size());
    Shape stored = shape;
    stored.erase(stored.begin() + to);
    stored.insert(stored.begin() + from, shape[to]);
    return with_axis_moved(weights(dtype, stored), from, to);
  }
  if (const int axis = below(shape.size()); one_in(6) && shape[axis] != 1) {
    Shape stored = shape;
    Shape starts(shape.size(), 0);
    ir::Ints steps(shape.size(), 1);
    steps[axis] = largest(product(shape)) < kMaxElements / 2 ? pick({1, 2}) : 1;
    starts[axis] = below(3);
    stored[axis] = starts[axis] + (shape[axis] * steps[axis]) + below(2);
    const Term whole = input(dtype, stored);
    return moved(prim::slice(whole.value, starts, steps, shape), whole);
  }
  const Term w = is_static(shape) && one_in(2) ? constant(dtype, shape) : input(dtype, shape);
  return one_in(6) ? unary(w) : w;
}

// Each axis of `x` is summed, shared with the other operand, or its own. That one adds columns.
Term RandomBuilder::matmul(Term x) {
  if (x.value.dtype() == boolean) x = cast(x, f32);
  if (one_in(5)) x = transpose(x);
  if (one_in(6)) x = unary(x);
  const std::size_t rank = x.value.rank();
  const std::size_t depth = one_in(4) ? below(rank) : rank - 1;
  const std::size_t place = one_in(4) ? below(rank + 1) : rank;
  Shape shape = x.value.shape();
  Shape other(rank, 1);
  ir::Ints axes;
  Dim results = 1;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const bool is_summed = axis == depth || one_in(10);
    const bool is_shared = is_summed ? !one_in(20) : one_in(axis + 2 < rank ? 2 : 8);
    if (is_shared) other[axis] = shape[axis];
    if (!is_summed) results = results * shape[axis];
    if (is_summed) axes.push_back(static_cast<std::int64_t>(axis + (axis >= place ? 1 : 0)));
  }
  const Dim larger = max(results, product(other));
  const Dim columns = some_columns(max(x.value.numel(), larger * (kMaxTerms / kMaxElements)));
  shape.insert(shape.begin() + place, 1);
  other.insert(other.begin() + place, columns);
  x = reshaped(x, shape);
  const Term w = weights(x.value.dtype(), other);
  const Term y = one_in(4) ? contract(w, x, axes) : contract(x, w, axes);
  const auto before =
      std::ranges::count_if(axes, [&](auto axis) { return std::cmp_less(axis, place); });
  return epilogue(without_axes(y, axes), place - before);
}

// In the form that the rules build: [N, counts..., G, 1, Cg, taps...] by [1..., G, Og, Cg,
// taps...].
Term RandomBuilder::convolve(Term x, bool is_channels_first) {
  const std::size_t rank = x.value.rank();
  if (rank < 3 || rank > 5) return matmul(x);
  if (x.value.dtype() == boolean) x = cast(x, f32);
  const Term image = x;
  if (is_channels_first) x = with_axis_moved(x, 1, rank - 1);
  const Dim channels = x.value.size(rank - 1);
  const std::int64_t known = std::max<std::int64_t>(channels.as_constant().value_or(1), 1);
  const std::int64_t groups = std::gcd(known, pick<std::int64_t>({1, 1, 1, 2, 12, known, known}));
  const ir::Ints spatial = axis_range(1, rank - 1);
  if (one_in(6)) {
    x = without_axes(slide(x, spatial, 0, /*only_pads=*/true), axis_range(rank, (2 * rank) - 2));
  }
  x = slide(x, spatial, 0, /*only_pads=*/false);
  if (largest(x.value.numel()) > 2 * kMaxElements) return image;

  Shape shape = x.value.shape();
  Shape result(shape.begin(), shape.begin() + rank - 1);
  shape[rank - 1] = floor_div(channels, groups);
  shape.insert(shape.begin() + rank - 1, {groups, 1});
  Shape filter = shape;
  std::fill_n(filter.begin(), rank - 1, 1);
  const Dim larger = max(product(result) * groups, product(filter));
  filter[rank] = groups == known && groups > 1
                     ? pick({1, 1, 1, 2})
                     : some_columns(max(x.value.numel(), larger * (kMaxTerms / kMaxElements)));
  result.push_back(filter[rank] * groups);
  const Term w = weights(x.value.dtype(), filter);
  Term y = reshaped(contract(reshaped(x, shape), w, axis_range(rank + 1, shape.size())), result);
  if (is_channels_first) y = with_axis_moved(y, rank - 1, 1);
  y = epilogue(y, is_channels_first ? 1 : rank - 1);
  if (largest(y.value.numel()) > kMaxElements || (y.value.dtype() == f16 && y.bound > 6e4)) {
    return image;
  }
  if (one_in(4))
    return convolve(ir::is_float(y.value.dtype()) ? clamp(y, 4) : y, is_channels_first);
  return one_in(4) ? pool(y) : y;
}

// A concat of contractions, which may then store straight into it, or a window on a part.
Term RandomBuilder::branch_and_join(Term x) {
  const bool is_channels_first = one_in(2);
  if (one_in(4)) return convolve(slice_axis(x, below(x.value.rank())), is_channels_first);
  const Term other = operand(x.value.dtype(), x.value.shape());
  const auto branch = [&, start = random_](const Term& source) {
    random_ = start;  // The same choices mostly give the same shape.
    return one_in(2) ? matmul(source) : convolve(source, is_channels_first);
  };
  const Term first = branch(x);
  const Term second = branch(other);
  if (first.value.type() != second.value.type() || first.value.rank() == 0 ||
      largest(first.value.numel()) > kMaxElements / 3) {
    return first;
  }
  ir::Values parts{first.value, second.value};
  if (one_in(3)) parts.push_back(first.value);
  const Term all = either(prim::concat(parts, below(first.value.rank())), first, second);
  if (one_in(3)) result_.outputs.push_back(unary(first));
  if (one_in(2))
    return one_in(2)
               ? convolve(ir::is_float(all.value.dtype()) ? clamp(all, 4) : all, is_channels_first)
               : pool(all);
  result_.outputs.push_back(one_in(2) ? all : transpose(all));
  return all;
}

// Per-channel scales and biases, an activation, a residual.
Term RandomBuilder::epilogue(Term x, std::size_t channels) {
  const DType dtype = x.value.dtype();
  const Shape shape = x.value.shape();
  Shape line(shape.size(), 1);
  line[channels] = shape[channels];
  const auto has_room = [&] { return dtype != f16 || x.bound < 1e4; };
  const bool is_frozen = is_static(line) && one_in(2);
  while (has_room() && !one_in(3)) {
    const Term factor = is_frozen ? constant(dtype, line) : input(dtype, line);
    x = binary(x, moved(expand(factor.value, shape), factor));
  }
  if (has_room() && one_in(3)) x = unary(x);
  return has_room() && one_in(4) ? binary(x, operand(dtype, shape)) : x;
}

}  // namespace canela::fuzz
