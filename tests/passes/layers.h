// Layers of a network in primitives, in the form that the decomposition rules build.
#pragma once

#include <algorithm>
#include <cmath>

#include "ir/interpreter/interpreter.h"
#include "ir/prim.gen.h"
#include "passes/layout/axis_order.h"
#include "tests/ir/support.h"

namespace canela::test {

/// Small integers of both signs, in no short cycle.
inline Tensor jumbled(DType dtype, const ir::Ints& shape, std::int64_t seed = 0) {
  Tensor result = ir::make_literal(dtype, shape);
  for (std::int64_t i = 0; i < result.numel(); ++i) {
    ir::store(result, i, ((i + seed + 3) * (i + seed + 5) % 101 % 7) - 3);
  }
  return result;
}

inline ir::Value frozen(ir::Value like, const ir::Ints& shape) {
  const auto seed = static_cast<std::int64_t>(like.graph().value_count());
  return ir::prim::constant(like.graph(), jumbled(like.dtype(), shape, seed));
}

inline ir::Value splat_like(ir::Value x, double number) {
  const ir::Value scalar = ir::prim::scalar(x.graph(), number, x.dtype());
  return ir::prim::broadcast(ir::prim::reshape(scalar, ir::Shape(x.rank(), 1)), x.shape());
}

/// `vector` along one axis of `x`.
inline ir::Value along(ir::Value x, std::size_t axis, ir::Value vector) {
  ir::Shape line(x.rank(), 1);
  line[axis] = x.size(axis);
  return ir::prim::broadcast(ir::prim::reshape(vector, line), x.shape());
}

inline ir::Value per_channel(ir::Value x, std::size_t axis = 1) {
  return along(x, axis, frozen(x, {x.size(axis).as_constant().value()}));
}

inline ir::Value relu(ir::Value x) { return ir::prim::max(x, splat_like(x, 0)); }

/// Square windows on two neighbouring axes, padded so that a stride of 1 keeps their sizes.
inline ir::Value windows(ir::Value x, std::int64_t first, std::int64_t size, std::int64_t stride) {
  const ir::Dim start = -(size / 2);
  return ir::prim::window(x, {first, first + 1}, {start, start}, {stride, stride},
                          {ceil_div(x.size(first), stride), ceil_div(x.size(first + 1), stride)},
                          {1, 1}, {size, size}, 0.0);
}

struct Convolution {
  std::int64_t outputs = 4;
  std::int64_t size = 3;
  std::int64_t stride = 1;
  std::int64_t groups = 1;
};

/// Of [N, C, H, W], with constant weights.
inline ir::Value conv(ir::Value x, const Convolution& options = {}) {
  const auto [outputs, size, stride, groups] = options;
  const std::int64_t inputs = x.size(1).as_constant().value() / groups;
  const ir::Value patches = windows(ir::prim::transpose(x, {0, 2, 3, 1}), 1, size, stride);
  const ir::Shape at = patches.shape();
  const ir::Value sum = ir::prim::contract(
      ir::prim::reshape(patches, {at[0], at[1], at[2], groups, 1, inputs, size, size}),
      ir::prim::reshape(frozen(x, {outputs, inputs, size, size}),
                        {1, 1, 1, groups, outputs / groups, inputs, size, size}),
      {5, 6, 7});
  return ir::prim::transpose(ir::prim::reshape(sum, {at[0], at[1], at[2], outputs}), {0, 3, 1, 2});
}

inline ir::Value max_pool(ir::Value x) {
  const ir::Value top = ir::prim::reduce_max(windows(x, 2, 3, 2), {4, 5});
  return ir::prim::reshape(top, {top.size(0), top.size(1), top.size(2), top.size(3)});
}

/// `y` is a matrix, or has the batch axes of `x`.
inline ir::Value matmul(ir::Value x, ir::Value y) {
  ir::Shape left = x.shape();
  ir::Shape right = y.shape();
  ir::Shape result = left;
  result.back() = right.back();
  left.emplace_back(1);
  right.insert(right.end() - 2, left.size() - right.size(), 1);
  const ir::Value sum = ir::prim::contract(ir::prim::reshape(x, left), ir::prim::reshape(y, right),
                                           {std::ssize(left) - 2});
  return ir::prim::reshape(sum, result);
}

inline ir::Value linear(ir::Value x, std::int64_t outputs) {
  const ir::Value y = matmul(x, frozen(x, {x.shape().back().as_constant().value(), outputs}));
  return ir::prim::add(y, per_channel(y, y.rank() - 1));
}

inline ir::Value softmax(ir::Value x) {
  const ir::Ints last = {static_cast<std::int64_t>(x.rank()) - 1};
  const auto spread = [&](ir::Value rows) { return ir::prim::broadcast(rows, x.shape()); };
  const ir::Value e = ir::prim::exp(ir::prim::sub(x, spread(ir::prim::reduce_max(x, last))));
  return ir::prim::div(e, spread(ir::prim::reduce_sum(e, last)));
}

inline std::vector<const ir::Node*> nodes_of(const ir::Graph& graph, ir::OpKind kind) {
  std::vector<const ir::Node*> nodes = graph.nodes();
  std::erase_if(nodes, [&](const ir::Node* node) { return node->kind != kind; });
  return nodes;
}

/// Both graphs give the same, to a few roundings, when every symbol is `size`.
inline void expect_equivalent(const ir::Graph& actual, const ir::Graph& expected,
                              std::int64_t size = 2) {
  ir::verify(actual);
  std::vector<Tensor> inputs;
  for (const auto& [name, type] : expected.signature().inputs) {
    ir::Ints shape;
    for (const ir::Dim& dim : type.shape) shape.push_back(dim.as_constant().value_or(size));
    inputs.push_back(jumbled(type.dtype, shape, std::ssize(inputs)));
  }
  const std::vector<Tensor> got = ir::interpret(actual, inputs);
  const std::vector<Tensor> wanted = ir::interpret(expected, inputs);
  ASSERT_EQ(got.size(), wanted.size());
  for (std::size_t i = 0; i < got.size(); ++i) {
    ASSERT_EQ(ir::type_of(got[i]).str(), ir::type_of(wanted[i]).str());
    double largest = 0;
    for (const double number : numbers(wanted[i])) {
      if (std::isfinite(number)) largest = std::max(largest, std::abs(number));
    }
    const double tolerance = largest * (got[i].dtype() == f64 ? 1e-12 : 1e-6);
    ASSERT_THAT(numbers(got[i]),
                testing::Pointwise(testing::NanSensitiveDoubleNear(tolerance), numbers(wanted[i])));
  }
}

}  // namespace canela::test
