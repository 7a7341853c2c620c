#include "passes/passes.h"

#include "tests/passes/layers.h"

namespace canela::test {
namespace {

using namespace ir;
using enum OpKind;
using testing::ElementsAre;

class Layout : public testing::Test {
 protected:
  // What each transposition that remains reads, and its permutation.
  std::vector<std::string> transpositions(const Values& outputs) {
    graph_.set_outputs(outputs);
    result_ = passes::assign_layouts(passes::simplify(graph_));
    expect_equivalent(*result_, graph_);
    std::vector<std::string> found;
    for (const Node* node : nodes_of(*result_, prim_transpose)) {
      Value source = node->operands[0][0];
      while (source.is(prim_reshape)) source = source.node()->operands[0][0];
      const auto input = source.input_position();
      std::string& text = found.emplace_back(input ? graph_.signature().inputs[*input].name
                                                   : source.node()->info().name.substr(5));
      text += ' ';
      for (const std::int64_t axis : prim::TransposeOp{*node}.perm()) text += std::to_string(axis);
    }
    return found;
  }

  Ints axes_of(OpKind reduction) const {
    return std::get<Ints>(nodes_of(*result_, reduction).at(0)->attributes[0]);
  }

  // Along one axis, as interpolation does it.
  Value doubled(Value x, std::size_t axis) {
    Shape shape = x.shape();
    shape[axis] = shape[axis] * 2;
    Values indices;
    for (std::size_t i = 0; i < shape.size(); ++i) {
      Shape line(shape.size(), 1);
      line[i] = shape[i];
      const Value at = prim::broadcast(prim::reshape(prim::iota(graph_, shape[i]), line), shape);
      indices.push_back(i == axis ? prim::div(at, splat_like(at, 2)) : at);
    }
    return prim::gather(x, indices);
  }

  Graph graph_;
  const Dim n_ = Dim::symbol("n");
  const Value x_ = graph_.add_input("x", {f64, {n_, 4, 6, 8}});
  std::shared_ptr<Graph> result_;
};

TEST_F(Layout, AGraphWithoutAContractionIsReturnedAsItIs) {
  graph_.set_outputs({relu(prim::transpose(x_, {0, 2, 3, 1}))});
  const auto simple = passes::simplify(graph_);
  EXPECT_EQ(passes::assign_layouts(simple), simple);
}

TEST_F(Layout, AResidualNetworkTransposesOnlyItsInput) {
  const auto normed = [](Value y) {
    return prim::add(prim::mul(y, per_channel(y)), per_channel(y));
  };
  Value y = max_pool(relu(normed(conv(x_))));
  y = relu(prim::add(normed(conv(relu(normed(conv(y))))), y));
  y = relu(prim::add(conv(y, {.outputs = 8, .stride = 2}), conv(y, {8, 1, 2})));
  y = linear(prim::reshape(prim::reduce_sum(y, {2, 3}), {n_, 8}), 5);
  EXPECT_THAT(transpositions({y}), ElementsAre("x 0231"));
  EXPECT_THAT(axes_of(prim_reduce_sum), ElementsAre(1, 2));
}

TEST_F(Layout, SqueezeAndExcitationAdoptsTheOrderOfItsImage) {
  const Value y = conv(conv(x_), {.groups = 4});
  const Value gate = conv(relu(conv(prim::reduce_max(y, {2, 3}), {2, 1})), {4, 1});
  EXPECT_THAT(transpositions({conv(prim::mul(prim::broadcast(gate, y.shape()), y))}),
              ElementsAre("x 0231", "contract 0312"));
}

TEST_F(Layout, ASumWithAnInputTakesTheOrderOfItsConsumer) {
  const Value skip = graph_.add_input("skip", x_.type());
  const Value sum = relu(prim::add(skip, conv(x_)));
  EXPECT_THAT(transpositions({sum}), ElementsAre("x 0231", "contract 0312"));
  EXPECT_THAT(transpositions({conv(sum)}), ElementsAre("x 0231", "skip 0231", "contract 0312"));
  const Value many = prim::add(prim::add(sum, conv(x_)), conv(x_));
  EXPECT_THAT(transpositions({many}), ElementsAre("x 0231", "skip 0231", "add 0312"));
}

TEST_F(Layout, ConvolutionsShareOneTranspositionOfTheirInput) {
  const Value y = relu(x_);
  const Value strided = prim::add(conv(y, {4, 1, 2}), conv(y, {4, 3, 2}));
  EXPECT_THAT(transpositions({strided, conv(y, {.size = 1, .groups = 2})}),
              ElementsAre("max 0231", "add 0312", "contract 0312"));
}

TEST_F(Layout, AResultIsTransposedOnceAndItsOtherConsumersNotAtAll) {
  const Value y = relu(conv(x_));
  graph_.add_write({0, y});
  EXPECT_THAT(transpositions({y, prim::reduce_sum(conv(y), {2, 3})}),
              ElementsAre("x 0231", "max 0312"));
}

TEST_F(Layout, SlicesConcatsAndResamplingStayChannelsLast) {
  const Value y = conv(x_);
  const Value half = prim::slice(y, {0, 1, 0, 7}, {1, 2, 1, -1}, {n_, 2, 6, 8});
  const Value joined = prim::concat({half, y}, 1);
  const Value repeated = prim::reshape(
      prim::broadcast(prim::reshape(joined, {n_, 6, 6, 1, 8, 1}), {n_, 6, 6, 2, 8, 2}),
      {n_, 6, 12, 16});
  const Value z = conv(prim::add(doubled(doubled(joined, 2), 3), repeated));
  EXPECT_THAT(transpositions({prim::reduce_sum(z, {2, 3})}), ElementsAre("x 0231"));
}

TEST_F(Layout, ReshapesThatKeepAxesTogetherStayChannelsLast) {
  const Value groups = prim::reshape(conv(x_), {n_, 2, 2, 6, 8});
  const Value top = prim::broadcast(prim::reduce_max(groups, {2, 3, 4}), groups.shape());
  const Value normed = conv(prim::reshape(prim::sub(groups, top), x_.shape()));
  const Value pooled = prim::reduce_sum(prim::reshape(normed, {n_, 4, 3, 2, 2, 4}), {3, 5});
  const Value tokens = prim::transpose(prim::reshape(pooled, {n_, 4, 6}), {0, 2, 1});
  EXPECT_THAT(transpositions({tokens}), ElementsAre("x 0231"));
}

TEST_F(Layout, AChannelShuffleMovesOnlyChannels) {
  const Value groups = prim::reshape(conv(x_, {.outputs = 6}), {n_, 2, 3, 6, 8});
  const Value shuffled = prim::reshape(prim::transpose(groups, {0, 2, 1, 3, 4}), {n_, 6, 6, 8});
  EXPECT_THAT(transpositions({conv(relu(shuffled))}),
              ElementsAre("x 0231", "contract 01243", "contract 0312"));
}

TEST_F(Layout, AnIrregularReshapeReadsRowMajorOrder) {
  EXPECT_THAT(transpositions({prim::reshape(relu(conv(x_)), {n_, 3, 64})}),
              ElementsAre("x 0231", "max 0312"));
}

TEST_F(Layout, AttentionKeepsItsSoftmaxAlongTheScores) {
  const Value tokens = prim::reshape(x_, {n_, 24, 8});
  const auto heads = [&] {
    return prim::transpose(prim::reshape(linear(tokens, 8), {n_, 24, 2, 4}), {0, 2, 1, 3});
  };
  const Value q = heads();
  const Value scores = matmul(q, prim::transpose(heads(), {0, 1, 3, 2}));
  const Value weights = softmax(prim::mul(scores, splat_like(scores, 0.001)));
  const Value mixed = prim::transpose(matmul(weights, heads()), {0, 2, 1, 3});
  EXPECT_THAT(transpositions({linear(prim::reshape(mixed, tokens.shape()), 8)}),
              ElementsAre(testing::StartsWith("add"), testing::StartsWith("add"),
                          testing::StartsWith("add"), "contract 0213"));
  EXPECT_THAT(axes_of(prim_reduce_max), ElementsAre(3));
  EXPECT_THAT(axes_of(prim_reduce_sum), ElementsAre(3));
}

TEST_F(Layout, ARowReductionOfATransposedMatmulKeepsItsRows) {
  const Value y = prim::transpose(matmul(x_, frozen(x_, {8, 5})), {0, 1, 3, 2});
  EXPECT_THAT(transpositions({softmax(y)}), ElementsAre("contract 0132"));
  EXPECT_THAT(axes_of(prim_reduce_max), ElementsAre(3));
  EXPECT_THAT(axes_of(prim_reduce_sum), ElementsAre(3));
}

TEST_F(Layout, ARoutineSeesRowMajorOrder) {
  const Value y = relu(conv(x_));
  const Value rows = prim::reshape(y, {y.size(0) * y.size(1), y.size(2), y.size(3)});
  EXPECT_THAT(transpositions({prim::scan(rows, "add")}), testing::SizeIs(2));
}

TEST_F(Layout, HandlesALongChain) {
  Value y = conv(x_);
  for (int i = 0; i < 3000; ++i) y = prim::max(prim::neg(y), y);
  graph_.set_outputs({conv(y)});
  const auto result = passes::assign_layouts(passes::simplify(graph_));
  EXPECT_EQ(nodes_of(*result, prim_transpose).size(), 2);
}

}  // namespace
}  // namespace canela::test
