// Every step carries a bound on its error along, and only exact values reach a step that jumps,
// such as a comparison. So a difference beyond the bound is always a fault.
#include <algorithm>
#include <cmath>

#include "ir/liveness.h"
#include "ir/prim.gen.h"
#include "ir/reduction.h"
#include "tests/fuzz/random_builder.h"

namespace canela::fuzz {

namespace prim = ir::prim;

namespace {

double epsilon(DType dtype) {
  return dtype == f64 ? 0x1p-52 : dtype == f32 ? 0x1p-23 : dtype == f16 ? 0x1p-10 : 0x1p-7;
}

/// Of what is computed before the rounding to `dtype`.
double inner_epsilon(DType dtype) { return epsilon(dtype == f64 ? f64 : f32); }

/// The result of a correctly rounded operation, which keeps equal operands equal.
Term rounded(ir::Value value, double bound, double error, bool is_whole = false) {
  const double last_place = bound * epsilon(value.dtype());
  return {value, bound + last_place, error == 0 ? 0 : error + last_place, is_whole};
}

/// The result of a function of `x` that is good to a few ULP.
Term approximate(ir::Value value, double bound, const Term& x, double slope) {
  return rounded(value, bound, slope * x.error + 4 * bound * inner_epsilon(value.dtype()));
}

/// The relative error of a sum of `count` floats. A float32 accumulator takes up to 256 of them.
double sum_error(DType dtype, std::int64_t count) {
  const std::int64_t chain = dtype == f64 ? 2 * count : std::min<std::int64_t>(count, 256);
  return (2 + std::log2(count + 1) + static_cast<double>(chain) / 4) * inner_epsilon(dtype);
}

ir::Dim extent_of(ir::Value x, const ir::Ints& axes) {
  ir::Dim extent = 1;
  for (const std::int64_t axis : axes) extent = extent * x.size(axis);
  return extent;
}

bool reads_an_input(ir::Value x) {
  const ir::Liveness live(x.graph(), {x});
  return std::ranges::any_of(x.graph().inputs(),
                             [&](ir::Value input) { return live.uses.contains(input); });
}

}  // namespace

Term RandomBuilder::cast(Term x, DType dtype) {
  const DType from = x.value.dtype();
  if (from == dtype || (x.error != 0 && !ir::is_float(dtype))) return x;
  if (!ir::is_float(dtype)) return {prim::cast(x.value, dtype)};
  if (from == boolean) return {prim::cast(x.value, dtype), 1, 0, true};
  if (!ir::is_float(from)) x = {prim::rem(x.value, filled(x.value, 7)), 6, 0, true};
  return rounded(prim::cast(x.value, dtype), x.bound, x.error, x.is_whole);
}

Term RandomBuilder::clamp(Term x, double bound) {
  x.value = prim::min(prim::max(x.value, filled(x.value, -bound)), filled(x.value, bound));
  x.bound = bound;
  return x;
}

Term RandomBuilder::unary(Term x) {
  const DType dtype = x.value.dtype();
  if (dtype == boolean) return {prim::bit_not(x.value)};
  if (!ir::is_float(dtype)) return {pick({prim::neg, prim::abs, prim::bit_not})(x.value)};
  const auto positive = [&] { return prim::add(prim::abs(x.value), filled(x.value, 1)); };
  const Term shifted = rounded(x.value, x.bound + 1, x.error);
  switch (below(8)) {
    case 0:
      if (x.error != 0) return x;
      return {pick({prim::floor, prim::ceil, prim::trunc, prim::rint})(x.value), x.bound + 1, 0,
              true};
    case 1:
      return approximate(pick({prim::tanh, prim::sigmoid, prim::erf})(x.value), 1, x, 1.2);
    case 2:
      return approximate(pick({prim::sin, prim::cos})(x.value), 1, x, 1);
    case 3:
      return approximate(pick({prim::exp, prim::expm1})(clamp(x, 2).value), 7.4, x, 7.4);
    case 4:
      return approximate(prim::log(positive()), std::log(shifted.bound) + 1, shifted, 1);
    case 5:
      return rounded(prim::sqrt(positive()), std::sqrt(shifted.bound), shifted.error);
    default:
      return moved(pick({prim::neg, prim::abs})(x.value), x);
  }
}

Term RandomBuilder::binary(const Term& x, const Term& y) {
  if (one_in(4)) return either(pick({prim::max, prim::min})(x.value, y.value), x, y);
  const DType dtype = x.value.dtype();
  if (dtype == boolean || (!ir::is_float(dtype) && one_in(5))) {
    if (x.value.dtype() != boolean && one_in(3))
      return {pick({prim::shift_left, prim::shift_right})(x.value, y.value)};
    return {pick({prim::bit_and, prim::bit_or, prim::bit_xor, prim::bit_xor})(x.value, y.value)};
  }
  if (!ir::is_float(dtype)) {
    if (!one_in(5)) return {pick({prim::add, prim::sub, prim::mul})(x.value, y.value)};
    return {pick({prim::div, prim::rem})(x.value, prim::bit_or(y.value, filled(y.value, 1)))};
  }
  const bool is_whole = x.is_whole && y.is_whole;
  if (one_in(3)) {
    return rounded(prim::mul(x.value, y.value), x.bound * y.bound,
                   x.error * y.bound + y.error * x.bound, is_whole);
  }
  if (one_in(6)) {
    // A quotient may be taken as a product with the reciprocal.
    const Value divisor = prim::max(prim::abs(y.value), filled(y.value, 1));
    return rounded(prim::div(x.value, divisor), x.bound,
                   x.error + x.bound * (y.error + inner_epsilon(dtype)));
  }
  return rounded(pick({prim::add, prim::sub})(x.value, y.value), x.bound + y.bound,
                 x.error + y.error, is_whole);
}

Term RandomBuilder::compare(const Term& x) {
  const Term y = operand(x.value.dtype(), x.value.shape());
  if (x.error != 0 || y.error != 0) return x;
  return {pick({prim::eq, prim::ne, prim::lt, prim::le})(x.value, y.value)};
}

Term RandomBuilder::select(const Term& x) {
  Term condition = compare(x);
  if (condition.value.dtype() != boolean || one_in(2)) {
    condition = operand(boolean, x.value.shape());
  }
  const Term y = operand(x.value.dtype(), x.value.shape());
  return either(prim::select(condition.value, x.value, y.value), x, y);
}

ir::Ints RandomBuilder::some_axes(Value x) {
  const auto rank = static_cast<std::int64_t>(x.rank());
  if (one_in(4)) return {rank - 1};
  ir::Ints axes;
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    if (one_in(2)) axes.push_back(axis);
  }
  return axes.empty() ? ir::Ints{below(rank)} : axes;
}

Term RandomBuilder::reduce(Term x, const ir::Ints& axes, bool is_broadcast_back) {
  const DType dtype = x.value.dtype();
  const Dim extent = extent_of(x.value, axes);
  const std::int64_t count = std::max<std::int64_t>(1, largest(extent));
  const double total = x.bound * static_cast<double>(count);
  Term y;
  if (dtype == boolean || one_in(3) || (dtype == f16 && total > 3e4)) {
    y = moved(pick({prim::reduce_max, prim::reduce_min})(x.value, axes), x);
    // Over no elements they are infinite.
    if (ir::is_float(dtype) && may_be_empty(extent) && !is_broadcast_back) {
      y = clamp(y, std::ceil(x.bound));
    }
  } else if (!ir::is_float(dtype)) {
    y = {one_in(4) ? prim::reduce_prod(prim::bit_or(x.value, filled(x.value, 1)), axes)
                   : prim::reduce_sum(x.value, axes)};
  } else if (x.error == 0 && one_in(8)) {
    const Value signs = prim::select(prim::lt(x.value, filled(x.value, 0)), filled(x.value, -1),
                                     filled(x.value, 1));
    y = {prim::reduce_prod(signs, axes), 1, 0, true};
  } else if (x.is_whole && x.error == 0 && total < 0x1p24 && x.bound * epsilon(dtype) < 1) {
    // Nor was `x` rounded, which a merge with the sum that made it would skip.
    y = rounded(prim::reduce_sum(x.value, axes), total, 0, true);
  } else {
    // A mean, whose bound holds as tightly for the small calls as for the large one.
    const Value sum = prim::reduce_sum(x.value, axes);
    const double error = x.error + x.bound * (sum_error(dtype, count) + epsilon(dtype));
    y = rounded(prim::div(sum, size_like(sum, max(extent, 1))), x.bound, error);
  }
  return is_broadcast_back ? moved(expand(y.value, x.value.shape()), y) : y;
}

Term RandomBuilder::contract(const Term& x, const Term& y, const ir::Ints& axes) {
  const Value sum = prim::contract(x.value, y.value, axes);
  const DType dtype = sum.dtype();
  if (!ir::is_float(dtype)) return {sum};
  const Shape domain = ir::reduced_domain(*sum.node());
  Dim extent = 1;
  for (const std::int64_t axis : axes) extent = extent * domain[axis];
  const std::int64_t count = std::max<std::int64_t>(1, largest(extent));
  const double total = x.bound * y.bound * static_cast<double>(count);
  const double carried = ((x.error * y.bound) + (y.error * x.bound)) * static_cast<double>(count);
  // A scale that follows may be folded into constant weights, which rounds every term.
  const bool may_fold =
      !ir::is_half(dtype) && !(reads_an_input(x.value) && reads_an_input(y.value));
  if (x.is_whole && y.is_whole && carried == 0 && total < 0x1p24 && !may_fold) {
    return rounded(sum, total, 0, true);
  }
  return rounded(sum, total, carried + (total * sum_error(dtype, count)));
}

Term RandomBuilder::softmax(Term x) {
  if (x.value.dtype() != f64) x = cast(x, f32);
  const ir::Ints axes = some_axes(x.value);
  const Shape shape = x.value.shape();
  const Value e = prim::exp(prim::sub(x.value, expand(prim::reduce_max(x.value, axes), shape)));
  const Value y = prim::div(e, expand(prim::reduce_sum(e, axes), shape));
  const DType dtype = y.dtype();
  const double error = sum_error(dtype, largest(extent_of(y, axes))) + 8 * epsilon(dtype);
  return rounded(y, 1, 4 * x.error + error);
}

// (x - mean) / sqrt(variance + 1), which the 1 keeps well conditioned.
Term RandomBuilder::normalize(Term x) {
  if (x.value.dtype() != f64) x = cast(x, f32);
  if (x.bound > 8) x = clamp(x, 8);
  const ir::Ints axes = some_axes(x.value);
  const Dim extent = extent_of(x.value, axes);
  const auto mean = [&](Value v) {
    const Value sum = prim::reduce_sum(v, axes);
    return prim::div(sum, size_like(sum, extent));
  };
  const Shape shape = x.value.shape();
  const Value centered = one_in(3) ? x.value : prim::sub(x.value, expand(mean(x.value), shape));
  const Value variance = mean(prim::mul(centered, centered));
  const Value scale = prim::sqrt(prim::add(variance, filled(variance, 1)));
  const double bound = 2 * x.bound;
  const double error = 2 * x.error + bound * sum_error(x.value.dtype(), largest(extent));
  return rounded(prim::div(centered, expand(scale, shape)), bound, error * (2 + bound / 2));
}

}  // namespace canela::fuzz
