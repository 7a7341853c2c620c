#include <algorithm>
#include <numeric>

#include "ir/prim.gen.h"
#include "tests/fuzz/random_builder.h"

namespace canela::fuzz {

namespace prim = ir::prim;

// Takes some neighbouring axes apart into factors and groups them anew, which splits, merges,
// regroups, adds axes of size 1 and drops them.
Term RandomBuilder::reshape(Term x) {
  const Shape shape = x.value.shape();
  const int begin = below(shape.size());
  const int end = begin + 1 + below(shape.size() - begin);
  Shape divisors = {2, 2, 2, 3, 7};
  divisors.insert(divisors.end(), free_symbols_.begin(), free_symbols_.end());
  Shape factors;
  for (int axis = begin; axis < end; ++axis) {
    Dim rest = shape[axis];
    std::ranges::shuffle(divisors, random_);
    for (const Dim& divisor : divisors) {
      if (const auto quotient = divide_exactly(rest, divisor)) {
        factors.push_back(divisor);
        rest = *quotient;
      }
    }
    if (rest != 1 || one_in(4)) factors.push_back(rest);
  }
  if (one_in(3)) std::ranges::shuffle(factors, random_);
  Shape result(shape.begin(), shape.begin() + begin);
  for (std::size_t i = 0; i < factors.size(); ++i) {
    if (i == 0 || one_in(3)) result.emplace_back(1);
    result.back() = result.back() * factors[i];
  }
  result.insert(result.end(), shape.begin() + end, shape.end());
  return moved(prim::reshape(x.value, result), x);
}

Term RandomBuilder::transpose(Term x) {
  ir::Ints perm(x.value.rank());
  std::iota(perm.begin(), perm.end(), 0);
  std::ranges::shuffle(perm, random_);
  if (std::ranges::is_sorted(perm)) std::ranges::reverse(perm);
  return moved(prim::transpose(x.value, perm), x);
}

Term RandomBuilder::slice(Term x) {
  do {
    x = slice_axis(x, below(x.value.rank()));
  } while (one_in(4));
  return x;
}

Term RandomBuilder::slice_axis(Term x, std::size_t axis) {
  Shape shape = x.value.shape();
  Shape starts(shape.size(), 0);
  ir::Ints steps(shape.size(), 1);
  const Dim size = shape[axis];
  const int skipped = pick({0, 1, 1, 2, 5});
  switch (below(6)) {
    case 0:  // One element.
      starts[axis] = pick<Dim>({0, size - 1, floor_div(size, 2)});
      shape[axis] = may_be_empty(size) ? min(size, 1) : 1;
      break;
    case 1:  // A half.
      shape[axis] = floor_div(size, 2);
      starts[axis] = one_in(2) ? 0 : size - shape[axis];
      break;
    case 2:  // A multiple, which a reshape can split.
      shape[axis] = size - mod(size, pick({2, 3, 4}));
      break;
    case 3:
      steps[axis] = pick({-1, -1, -2, -3});
      starts[axis] = size - 1 - skipped;
      shape[axis] = ceil_div(max(size - skipped, 0), -steps[axis]);
      break;
    default:
      steps[axis] = pick({1, 1, 2, 2, 3, 4});
      starts[axis] = skipped;
      shape[axis] = ceil_div(max(size - skipped, 0), steps[axis]);
  }
  if (largest(shape[axis]) == 0 && !one_in(10)) return x;
  return moved(prim::slice(x.value, starts, steps, shape), x);
}

Term RandomBuilder::broadcast(Term x) {
  Shape shape = x.value.shape();
  if (std::ranges::count(shape, 1) == 0 || one_in(3)) {
    shape.insert(shape.begin() + below(shape.size() + 1), 1);
    x.value = prim::reshape(x.value, shape);
  }
  for (Dim& size : shape) {
    if (size == 1) size = some_size();
  }
  return moved(prim::broadcast(x.value, shape), x);
}

Term RandomBuilder::concat(Term x) {
  Shape shape = x.value.shape();
  const bool stacks = one_in(4);
  const int axis = below(shape.size() + (stacks ? 1 : 0));
  if (stacks) {
    shape.insert(shape.begin() + axis, 1);
    x.value = prim::reshape(x.value, shape);
  }
  ir::Values pieces = {one_in(4) && !stacks ? slice_axis(x, axis).value : x.value};
  Term all = x;
  for (int count = pick({1, 1, 1, 2, 3, 3, 7}); count > 0; --count) {
    if (!stacks) shape[axis] = pick<Dim>({0, x.value.size(axis), some_size(), some_size()});
    Term piece = one_in(2) ? operand(x.value.dtype(), shape) : stacks ? x : slice_axis(x, axis);
    if (one_in(3)) piece = unary(piece);
    pieces.push_back(piece.value);
    all = either({}, all, piece);
  }
  std::ranges::shuffle(pieces, random_);
  return moved(prim::concat(pieces, axis), all);
}

// Cuts an axis into columns, and joins some that all use one value made of two, as box decoders do.
Term RandomBuilder::split_and_join(Term x) {
  const int axis = one_in(3) ? below(x.value.rank()) : static_cast<int>(x.value.rank()) - 1;
  const std::int64_t size = x.value.size(axis).as_constant().value_or(0);
  if (size < 2) return x;
  Shape shape = x.value.shape();
  const std::int64_t width = size >= 4 && one_in(3) ? 2 : 1;
  shape[axis] = width;
  const auto column = [&] {
    Shape starts(shape.size(), 0);
    starts[axis] = width * below(size / width);
    return moved(prim::slice(x.value, starts, ir::Ints(shape.size(), 1), shape), x);
  };
  const Term first = column();
  const Term shared = unary(binary(first, column()));
  ir::Values pieces;
  Term all = shared;
  for (int count = pick({2, 3, 4, 4, 5, 8}); count > 0; --count) {
    const Term piece = one_in(4) ? shared : binary(column(), shared);
    pieces.push_back(piece.value);
    all = either({}, all, piece);
  }
  return moved(prim::concat(pieces, axis), all);
}

// Along one axis, with the same indices for every line or with its own for each, or on all axes.
Term RandomBuilder::gather(Term x) {
  const bool on_all_axes = one_in(4);
  const std::size_t chosen = below(x.value.rank());
  for (std::size_t axis = 0; axis < x.value.rank(); ++axis) {
    if ((on_all_axes || axis == chosen) && may_be_empty(x.value.size(axis))) {
      Shape extra = x.value.shape();
      extra[axis] = 1;
      const Value zeros = expand(prim::scalar(graph(), 0.0, x.value.dtype()), extra);
      x.value = prim::concat({x.value, zeros}, static_cast<std::int64_t>(axis));
    }
  }
  Shape shape = x.value.shape();
  if (!one_in(3)) shape[chosen] = some_size();
  ir::Values indices;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    Shape own(shape.size(), 1);
    own[axis] = shape[axis];
    indices.push_back(on_all_axes || axis == chosen
                          ? expand(index(one_in(2) ? own : shape, x.value.size(axis)), shape)
                          : iota(shape, axis));
  }
  return moved(prim::gather(x.value, indices), x);
}

ir::Value RandomBuilder::index(const Shape& shape, const Dim& limit) {
  if (one_in(2) && largest(product(shape)) < 200'000) return input(i64, shape, limit).value;
  const Value any = operand(i64, shape).value;
  return prim::rem(prim::bit_and(any, filled(any, 0xffffff)), size_like(any, limit));
}

}  // namespace canela::fuzz
