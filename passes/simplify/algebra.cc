// Identities that hold for every value, NaN, infinity and -0.0 included.
#include <algorithm>
#include <cmath>
#include <iterator>

#include "ir/interpreter/scalar_eval.h"
#include "ir/prim.gen.h"
#include "passes/layout/axis_order.h"
#include "passes/simplify/rewriter.h"

namespace canela::passes {
namespace {

using namespace ir;
using enum OpKind;

Value input_of(Value value) { return value.node()->operands[0][0]; }

// Whether every element of `value` is `number`. The sign of a zero matters only for floats.
bool is_exactly(const Rewriter& rewriter, Value value, double number) {
  const auto scalar = rewriter.splat_of(value);
  return scalar && as_double(*scalar) == number &&
         (!is_float(value.dtype()) || std::signbit(as_double(*scalar)) == std::signbit(number));
}

Value drop_identity(const Rewriter& rewriter, Value x, Value y, double identity) {
  if (is_exactly(rewriter, y, identity)) return x;
  return is_exactly(rewriter, x, identity) ? y : Value();
}

Value simplify_div(Rewriter& rewriter, Value x, Value y) {
  if (is_exactly(rewriter, y, 1)) return x;
  const auto scalar = rewriter.splat_of(y);
  if (!scalar || !is_float(y.dtype())) return {};
  // A subnormal would change the result where the processor flushes them.
  const auto is_normal_power_of_two = [&](double number) {
    int exponent = 0;
    return std::abs(std::frexp(number, &exponent)) == 0.5 &&
           as_double(convert(number, y.dtype())) == number &&
           (y.dtype() == f64 ? std::isnormal(number) : std::isnormal(static_cast<float>(number)));
  };
  const double divisor = as_double(*scalar);
  if (!is_normal_power_of_two(divisor) || !is_normal_power_of_two(1 / divisor)) return {};
  return rewriter.add({prim_mul, {{x}, {rewriter.splat(1 / divisor, y.type())}}});
}

Value simplify_select(const Rewriter& rewriter, prim::SelectOp select) {
  if (const auto condition = rewriter.splat_of(select.condition())) {
    return as_double(*condition) != 0 ? select.on_true() : select.on_false();
  }
  return select.on_true() == select.on_false() ? select.on_true() : Value();
}

Value simplify_cast(Rewriter& rewriter, Value x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (!x.is(prim_cast)) return {};
  const Value source = input_of(x);
  const bool widens = is_float(source.dtype()) && is_float(x.dtype()) &&
                      size_of(source.dtype()) < size_of(x.dtype());
  return widens ? rewriter.add({prim_cast, {{source}}, {dtype}}) : Value();
}

Value reshape(Rewriter& rewriter, Value x, const Shape& shape) {
  return rewriter.add({prim_reshape, {{x}}, {shape}});
}

Value simplify_reshape(Rewriter& rewriter, Value x, const Shape& shape) {
  if (x.shape() == shape) return x;
  return x.is(prim_reshape) ? reshape(rewriter, input_of(x), shape) : Value();
}

Value simplify_broadcast(Rewriter& rewriter, prim::BroadcastOp broadcast) {
  const Value x = broadcast.x();
  const Shape& shape = broadcast.shape();
  if (x.shape() == shape) return x;
  Ints open;
  std::ranges::copy_if(broadcast.open_axes(), std::back_inserter(open), [&](std::int64_t axis) {
    return x.size(axis) != 1 && x.size(axis) != shape[axis];
  });
  if (open != broadcast.open_axes()) return rewriter.add({prim_broadcast, {{x}}, {shape, open}});
  if (open.empty() && x.is(prim_broadcast) && prim::BroadcastOp{*x.node()}.open_axes().empty()) {
    return rewriter.add({prim_broadcast, {{input_of(x)}}, {shape, open}});
  }
  return {};
}

Value simplify_transpose(Rewriter& rewriter, Value x, Ints perm) {
  if (std::ranges::is_sorted(perm)) return x;
  if (!x.is(prim_transpose)) return {};
  for (std::int64_t& axis : perm) axis = prim::TransposeOp{*x.node()}.perm()[axis];
  return rewriter.add({prim_transpose, {{input_of(x)}}, {perm}});
}

Value simplify_slice(Rewriter& rewriter, prim::SliceOp slice) {
  const Value x = slice.x();
  const Shape& shape = slice.shape();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (slice.steps()[axis] != 1 && shape[axis] != 1) return {};
  }
  Shape starts(shape.size(), 0);
  if (slice.starts() == starts && shape == x.shape()) return x;
  if (!x.is(prim_concat)) return {};
  const std::int64_t axis = prim::ConcatOp{*x.node()}.axis();
  starts[axis] = slice.starts()[axis];
  const Value part = rewriter.part_at(x, starts[axis]);
  return part && slice.starts() == starts && shape == part.shape() ? part : Value();
}

Value simplify_concat(Rewriter& rewriter, const Values& xs, std::int64_t axis) {
  Values parts;
  std::ranges::copy_if(xs, std::back_inserter(parts), [&](Value x) { return x.size(axis) != 0; });
  if (parts.size() <= 1) return parts.empty() ? xs.front() : parts.front();
  return parts.size() == xs.size() ? Value() : rewriter.add({prim_concat, {parts}, {axis}});
}

// Windows of one element that never leave the operand are a slice.
Value simplify_window(Rewriter& rewriter, prim::WindowOp window, const Shape& result) {
  const Value x = window.x();
  const ShapeEnv& shapes = x.graph().shapes();
  Shape shape = x.shape();
  Shape starts(shape.size(), 0);
  Ints steps(shape.size(), 1);
  for (std::size_t i = 0; i < window.axes().size(); ++i) {
    if (window.sizes()[i] != 1) return {};
    const std::int64_t axis = window.axes()[i];
    starts[axis] = window.starts()[i];
    steps[axis] = window.steps()[i];
    shape[axis] = window.counts()[i];
    const Dim last = starts[axis] + (shape[axis] - 1) * steps[axis];
    if (!shapes.known_at_least(starts[axis], 0) || !shapes.known_at_least(x.size(axis), last + 1)) {
      return {};
    }
  }
  return reshape(rewriter, rewriter.add({prim_slice, {{x}}, {starts, steps, shape}}), result);
}

const Ints& axes_of(const Operation& reduction) { return std::get<Ints>(reduction.attributes[0]); }

Value simplify_reduction(Rewriter& rewriter, const Node& node, Value x) {
  Ints axes;
  std::ranges::copy_if(axes_of(node), std::back_inserter(axes),
                       [&](std::int64_t axis) { return x.size(axis) != 1; });
  if (!axes.empty()) {
    return axes == axes_of(node) ? Value() : rewriter.add({node.kind, {{x}}, {axes}});
  }
  // A sum starts from 0.0, which turns a lone -0.0 into 0.0.
  if (node.kind != prim_reduce_sum) return x;
  return rewriter.add({prim_add, {{x}, {rewriter.splat(0.0, x.type())}}});
}

}  // namespace

Value apply_algebra(Rewriter& rewriter, const Node& node) {
  const Values operands = node.all_operands();
  if (operands.empty()) return {};
  const Value x = operands.front();
  const Value y = operands.back();
  switch (node.kind) {
    case prim_neg:
    case prim_bit_not:
      return x.is(node.kind) ? input_of(x) : Value();
    case prim_add:
      return drop_identity(rewriter, x, y, -0.0);
    case prim_sub:
      return is_exactly(rewriter, y, 0.0) ? x : Value();
    case prim_mul:
      return drop_identity(rewriter, x, y, 1);
    case prim_div:
      return simplify_div(rewriter, x, y);
    case prim_select:
      return simplify_select(rewriter, {node});
    case prim_check:
      return is_exactly(rewriter, y, 1) ? x : Value();
    case prim_cast:
      return simplify_cast(rewriter, x, node.result().dtype());
    case prim_broadcast:
      return simplify_broadcast(rewriter, {node});
    case prim_reshape:
      return simplify_reshape(rewriter, x, node.result().shape());
    case prim_transpose:
      return simplify_transpose(rewriter, x, prim::TransposeOp{node}.perm());
    case prim_slice:
      return simplify_slice(rewriter, {node});
    case prim_concat:
      return simplify_concat(rewriter, operands, prim::ConcatOp{node}.axis());
    case prim_window:
      return simplify_window(rewriter, {node}, node.result().shape());
    case prim_reduce_sum:
    case prim_reduce_prod:
    case prim_reduce_max:
    case prim_reduce_min:
      return simplify_reduction(rewriter, node, x);
    default:
      return {};
  }
}

Value merge_reductions(Rewriter& rewriter, const Operation& outer, const Type& type) {
  // The inner reduction may have dropped its axes of size 1.
  const Value x = outer.operands[0][0];
  const Value inner = x.is(prim_reshape) ? input_of(x) : x;
  if (!inner.is(outer.kind)) return {};
  const Ints from = long_axes(x.shape());
  const Ints to = long_axes(inner.shape());
  if (from.size() != to.size()) return {};

  Ints axes = axes_of(*inner.node());
  for (std::size_t i = 0; i < from.size(); ++i) {
    if (x.size(from[i]) != inner.size(to[i])) return {};
    if (std::ranges::binary_search(axes_of(outer), from[i])) axes.push_back(to[i]);
  }
  std::ranges::sort(axes);
  return reshape(rewriter, rewriter.add({outer.kind, {{input_of(inner)}}, {axes}}), type.shape);
}

}  // namespace canela::passes
