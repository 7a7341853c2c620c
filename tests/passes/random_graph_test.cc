// Random graphs that are rich in what the simplifier looks for, checked bit for bit.
#include <cmath>
#include <limits>
#include <numeric>

#include "ir/interpreter/interpreter.h"
#include "ir/prim.gen.h"
#include "ir/text/literal.h"
#include "passes/passes.h"
#include "tests/ir/shapes/random_dims.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

using namespace ir;
using enum OpKind;

constexpr double kInf = std::numeric_limits<double>::infinity();

class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed) {
    values_ = {graph.add_input("x", {f32, {Dim::symbol("n"), 1, 2}}),
               graph.add_input("y", {f32, {Dim::symbol("m"), 1, 2}})};
    for (int i = 0; i < 14; ++i) {
      values_.push_back(
          step(random_.between(0, 2) == 0 ? random_.one_of(values_) : values_.back()));
    }
    graph.set_outputs({values_.back(), random_.one_of(values_), random_.one_of(values_)});
  }

  Tensor data(const Ints& shape) {
    Tensor tensor = make_literal(f32, shape);
    for (std::int64_t i = 0; i < tensor.numel(); ++i) store(tensor, i, number());
    return tensor;
  }

  Graph graph;

 private:
  double number() { return random_.one_of<double>({0.0, -0.0, 1, 1, -1, 2, 0.25, 3, 0.1, kInf}); }

  Value splat_like(Value x) {
    const Value scalar = prim::scalar(graph, number(), x.dtype());
    return prim::broadcast(prim::reshape(scalar, Shape(x.rank(), 1)), x.shape());
  }

  Value partner(Value x) {
    const Value other = random_.one_of(values_);
    if (other.type() == x.type()) return other;
    if (x == values_[0]) return values_[1];
    const auto is_static = [](const Dim& size) { return size.as_constant().has_value(); };
    if (!std::ranges::all_of(x.shape(), is_static) || random_.between(0, 1) == 0) {
      return splat_like(x);
    }
    return prim::cast(prim::constant(graph, data(evaluate(x.shape(), Bindings()))), x.dtype());
  }

  Value elementwise(Value x) {
    const OpKind kind = random_.one_of<OpKind>(
        {prim_add, prim_sub, prim_mul, is_float(x.dtype()) ? prim_div : prim_max});
    Values operands = {x, partner(x)};
    if (random_.between(0, 3) == 0) std::swap(operands[0], operands[1]);
    return graph.add({kind, {{operands[0]}, {operands[1]}}}).result();
  }

  Value slice(Value x, int axis) {
    const Dim size = x.size(axis);
    const Dim half = floor_div(size, 2);
    Shape starts(x.rank(), 0);
    Shape shape = x.shape();
    Ints steps(x.rank(), 1);
    std::tie(starts[axis], steps[axis], shape[axis]) = random_.one_of<std::tuple<Dim, int, Dim>>(
        {{0, 1, size}, {size - 1, -1, size}, {0, 1, half}, {half, 1, size - half}, {0, 1, 0}});
    return prim::slice(x, starts, steps, shape);
  }

  Value step(Value x) {
    const int axis = random_.between(0, 2);
    Shape shape = x.shape();
    Ints perm = {0, 1, 2};
    switch (random_.between(0, 11)) {
      case 0:
        return prim::cast(x, random_.one_of<DType>({f16, f32, f64, i32}));
      case 1:
        std::swap(shape[axis], shape[(axis + 1) % 3]);
        return prim::reshape(x, shape);
      case 2:
        std::swap(perm[axis], perm[(axis + 1) % 3]);
        return prim::transpose(x, perm);
      case 3:
        if (shape[axis] == 1) shape[axis] = 2;
        return prim::broadcast(x, shape, random_.one_of<Ints>({{}, {axis}}));
      case 4:
        return slice(x, axis);
      case 5:
        return slice(prim::concat({x, partner(x)}, axis), axis);
      case 6:
        return prim::concat({slice(x, axis), x}, axis);
      case 7:
        return prim::select(prim::lt(splat_like(x), partner(x)), x, prim::neg(x));
      case 8:
        // Merged reductions may round differently, or pick the other zero.
        return shape[axis] == 1 ? prim::reduce_sum(prim::neg(x), {axis})
                                : prim::reduce_max(prim::cast(x, i32), {axis});
      default:
        return elementwise(x);
    }
  }

  RandomDims random_;
  Values values_;
};

// Every NaN counts as the same.
std::string spell(const std::vector<Tensor>& results) {
  std::string text;
  for (const Tensor& result : results) {
    for (std::int64_t i = 0; i < result.numel(); ++i) {
      if (std::isnan(as_double(load(result, i)))) store(result, i, std::nan(""));
    }
    text += to_text(Attribute(result)) + "\n";
  }
  return text;
}

TEST(RandomGraphs, SimplifyToTheSameBitsAndRoundTripAsText) {
  std::size_t nodes_before = 0;
  std::size_t nodes_after = 0;
  for (unsigned seed = 0; seed < 400; ++seed) {
    RandomGraph random(seed);
    const std::string text = to_text(random.graph);
    SCOPED_TRACE(testing::Message() << "seed " << seed << "\n" << text);
    const auto simple = passes::simplify(random.graph);
    verify(*simple);
    ASSERT_EQ(to_text(*parse_text(text)), text);
    ASSERT_EQ(to_text(*parse_text(to_text(*simple))), to_text(*simple));
    for (const std::int64_t n : {0, 1, 3}) {
      const std::vector inputs = {random.data({n, 1, 2}), random.data({n, 1, 2})};
      ASSERT_EQ(spell(interpret(*simple, inputs)), spell(interpret(random.graph, inputs)));
    }
    nodes_before += random.graph.nodes().size();
    nodes_after += simple->nodes().size();
  }
  EXPECT_LT(nodes_after, nodes_before / 2);
}

}  // namespace
}  // namespace canela::test
