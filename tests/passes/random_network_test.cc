// Random graphs that are rich in contractions and views, before and after the passes for them.
#include <array>
#include <numeric>
#include <random>

#include "passes/partition/extract.h"
#include "passes/passes.h"
#include "tests/passes/layers.h"

namespace canela::test {
namespace {

using namespace ir;
using enum OpKind;

// Every value has four axes, and only the batch axis is dynamic.
class RandomNetwork {
 public:
  explicit RandomNetwork(unsigned seed) : random_(seed) {
    const Value x = graph.add_input("x", {f64, {Dim::symbol("n"), 4, size(), size()}});
    values_ = {x, conv(x)};
    for (int i = 0; i < 10; ++i) {
      const Value y = step(below(4) == 0 ? any_value() : values_.back());
      if (evaluate(y.numel(), {{"n", 1}}) <= 600) values_.push_back(y);
    }
    graph.set_outputs({values_.back(), any_value()});
  }

  Graph graph;

 private:
  std::int64_t below(std::size_t count) { return static_cast<std::int64_t>(random_() % count); }
  std::int64_t size() { return std::array{1, 2, 3, 4, 6}.at(below(5)); }
  Value any_value() { return values_[below(values_.size())]; }
  static std::int64_t size_of(Value x, std::size_t axis) { return *x.size(axis).as_constant(); }

  Value shuffled(Value x) {
    Ints perm = passes::row_major(x.rank());
    std::shuffle(perm.begin() + 1, perm.end(), random_);
    return prim::transpose(x, perm);
  }

  Value partner(Value x, std::int64_t axis) {
    if (const Value other = any_value(); other.type() == x.type()) return other;
    if (below(3) != 0) return below(4) == 0 ? splat_like(x, 0.5) : per_channel(x, axis);
    Shape shape = x.shape();
    if (below(2) == 0) shape[axis] = 1;
    const std::string name = "x" + std::to_string(graph.inputs().size());
    return prim::broadcast(graph.add_input(name, {f64, shape}), x.shape());
  }

  // Splits an axis, may move the parts, and merges two neighbours.
  Value regrouped(Value x, std::int64_t axis) {
    Shape shape = x.shape();
    const std::int64_t inner = std::gcd(size_of(x, axis), size());
    shape[axis] = size_of(x, axis) / inner;
    shape.insert(shape.begin() + axis + 1, inner);
    x = prim::reshape(x, shape);
    if (inner == 1) {
      shape[axis + 1] = 2;
      x = prim::broadcast(x, shape);
    }
    if (below(2) == 0) x = shuffled(x);
    shape = x.shape();
    const std::int64_t merged = 1 + below(3);
    shape[merged] = shape[merged] * shape[merged + 1];
    shape.erase(shape.begin() + merged + 1);
    return prim::reshape(x, shape);
  }

  Value pooled(Value x, std::int64_t axis) {
    const Value all = prim::window(x, {axis == 3 ? 1 : axis, 3}, {-1, 0}, {1, 2}, {size(), 2},
                                   {2, 1}, {2, 3}, 1.0);
    const Value less = prim::reduce_sum(prim::mul(all, per_channel(all, 4 + below(2))), {4, 5});
    return prim::reshape(less, {all.size(0), all.size(1), all.size(2), all.size(3)});
  }

  // Reverses an axis, perhaps with one more in the result that is then reduced.
  Value gathered(Value x, std::int64_t axis) {
    Shape shape = x.shape();
    if (below(2) == 0) shape.emplace_back(2);
    const Value like = prim::broadcast(
        prim::reshape(prim::scalar(graph, 0.0, i64), Shape(shape.size(), 1)), shape);
    Values at;
    for (std::size_t i = 0; i < 4; ++i) at.push_back(along(like, i, prim::iota(graph, shape[i])));
    at[axis] = prim::sub(splat_like(like, static_cast<double>(size_of(x, axis) - 1)), at[axis]);
    const Value y = prim::gather(x, at);
    return y.rank() == 4 ? y : prim::reshape(prim::reduce_sum(y, {4}), x.shape());
  }

  Value step(Value x) {
    const std::int64_t axis = 1 + below(3);
    Shape shape = x.shape();
    switch (below(16)) {
      case 0:
      case 1: {
        const std::int64_t groups = std::gcd(size_of(x, 1), size());
        return conv(x, {groups * (1 + below(3)), 1 + (2 * below(2)), 1 + below(2), groups});
      }
      case 2:
        return linear(x, size());
      case 3:
        return shuffled(x);
      case 4:
      case 5:
        return regrouped(x, axis);
      case 6:
        return pooled(x, axis);
      case 7:
        return gathered(x, axis);
      case 8: {
        Shape starts(4, 0);
        Ints steps(4, 1);
        starts[axis] = shape[axis] - 1;
        steps[axis] = -2;
        shape[axis] = ceil_div(shape[axis], 2);
        return prim::concat({x, prim::slice(x, starts, steps, shape)}, axis);
      }
      case 9: {
        const Value top = prim::reduce_max(x, below(2) == 0 ? Ints{axis} : Ints{0, axis});
        return prim::sub(x, prim::broadcast(top, shape, below(2) == 0 ? Ints{} : Ints{axis}));
      }
      case 10:
        return prim::reduce_sum(x, {axis});
      case 11:
        return prim::select(prim::lt(x, partner(x, axis)), x, prim::neg(x));
      default: {
        const Value y = partner(x, below(2) == 0 ? 1 : axis);
        const auto apply = std::array{prim::add, prim::sub, prim::mul}.at(below(3));
        return below(3) == 0 ? apply(y, x) : apply(x, y);
      }
    }
  }

  std::mt19937 random_;
  Values values_;
};

TEST(RandomNetworks, KeepTheirValuesAndRoundTripAsText) {
  std::size_t transposes_before = 0;
  std::size_t transposes_after = 0;
  int folded_graphs = 0;
  for (unsigned seed = 0; seed < 500; ++seed) {
    const RandomNetwork random(seed);
    SCOPED_TRACE(testing::Message() << "seed " << seed << "\n" << to_text(random.graph));
    const auto simple = passes::simplify(random.graph);
    const auto folded = passes::fold_scales(simple);
    const auto result = passes::assign_layouts(folded);
    ASSERT_EQ(to_text(*parse_text(to_text(*result))), to_text(*result));
    ASSERT_NO_FATAL_FAILURE(expect_equivalent(*result, random.graph, seed % 2));
    const auto fixed = passes::extract(*result, result->inputs(), result->outputs(), {{"n", 2}});
    ASSERT_NO_FATAL_FAILURE(expect_equivalent(*fixed, random.graph, 2));
    folded_graphs += folded != simple ? 1 : 0;
    transposes_before += nodes_of(*simple, prim_transpose).size();
    transposes_after += nodes_of(*result, prim_transpose).size();
  }
  EXPECT_GT(folded_graphs, 20);
  EXPECT_LT(transposes_after, transposes_before);
}

}  // namespace
}  // namespace canela::test
