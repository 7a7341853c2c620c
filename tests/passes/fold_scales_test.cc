#include "passes/passes.h"

#include <limits>

#include "tests/passes/layers.h"

namespace canela::test {
namespace {

using namespace ir;
using enum OpKind;

// The arithmetic that remains, in order: what comes before "contract" is done to the weights.
// The product of small weights and a splat is a constant, so it does not show.
std::string arithmetic_of(const Values& outputs) {
  Graph& graph = outputs.front().graph();
  graph.set_outputs(outputs);
  const auto folded = passes::fold_scales(passes::simplify(graph));
  expect_equivalent(*folded, graph);
  std::string names;
  for (const Node* node : folded->nodes()) {
    if (!node->info().elementwise && node->kind != prim_contract) continue;
    names += (names.empty() ? "" : " ") + std::string(node->info().name.substr(5));
  }
  return names;
}

// As the rule for inference builds it.
Value batch_norm(Value x, std::size_t axis = 1) {
  const auto vector = [&] { return frozen(x, {x.size(axis).as_constant().value()}); };
  const Value variance = prim::abs(vector());
  const Value factor =
      prim::div(vector(), prim::sqrt(prim::add(variance, splat_like(variance, 1))));
  const Value shift = prim::sub(vector(), prim::mul(vector(), factor));
  return prim::add(prim::mul(x, along(x, axis, factor)), along(x, axis, shift));
}

class FoldScales : public testing::Test {
 protected:
  Graph graph_;
  const Dim n_ = Dim::symbol("n");
  const Value x_ = graph_.add_input("x", {f32, {n_, 4, 3, 5}});
};

TEST_F(FoldScales, ABiasAndABatchNormBecomeOneBias) {
  for (const std::int64_t groups : {1, 2, 4}) {
    const Value y = conv(x_, {.outputs = 8, .groups = groups});
    EXPECT_EQ(arithmetic_of({relu(batch_norm(prim::add(y, per_channel(y))))}),
              "mul contract add max");
  }
}

TEST_F(FoldScales, FollowsTheChannelsThroughSplitHeads) {
  const Value q = prim::transpose(prim::reshape(linear(x_, 6), {n_, 12, 2, 3}), {0, 3, 1, 2});
  EXPECT_EQ(arithmetic_of({prim::div(q, splat_like(q, 3))}), "contract add");
  EXPECT_EQ(arithmetic_of({prim::sub(per_channel(q, 3), prim::mul(per_channel(q, 1), q))}),
            "mul contract add");
  const Value shuffled = prim::reshape(prim::transpose(q, {0, 2, 1, 3}), {n_, 12, 6});
  EXPECT_EQ(arithmetic_of({prim::mul(shuffled, per_channel(shuffled, 2))}), "contract add mul");
}

TEST_F(FoldScales, AddsNoBiasAndNoScaleWhereThereWasNone) {
  const Value y = conv(x_);
  EXPECT_EQ(arithmetic_of({prim::mul(y, per_channel(y))}), "mul contract");
  const Value biased = prim::add(y, per_channel(y));
  EXPECT_EQ(arithmetic_of({biased}), "contract add");
  EXPECT_EQ(arithmetic_of({prim::sub(biased, splat_like(y, 2))}), "contract add");
}

TEST_F(FoldScales, TheWeightsMayBeTheFirstOperand) {
  const Value y = matmul(frozen(x_, {7, 60}), prim::transpose(prim::reshape(x_, {n_, 60}), {1, 0}));
  EXPECT_EQ(arithmetic_of({batch_norm(y, 0)}), "mul contract add");
}

TEST_F(FoldScales, FoldsWideLayersAndLeavesTheWeightsInPlace) {
  const Value weights = frozen(x_, {5, 4096});
  EXPECT_EQ(arithmetic_of({batch_norm(matmul(x_, weights), 3)}), "mul contract add");
  const auto folded = passes::fold_scales(passes::simplify(graph_));
  const auto data = [](const Node* node) { return prim::ConstantOp{*node}.data().data(); };
  EXPECT_EQ(std::ranges::count(nodes_of(*folded, prim_constant), data(weights.node()), data), 1);
}

TEST_F(FoldScales, StopsAtAValueThatIsUsedTwice) {
  const Value y = conv(x_);
  const Value scaled = prim::mul(y, splat_like(y, 3));
  EXPECT_EQ(arithmetic_of({y, scaled}), "contract mul");
  EXPECT_EQ(arithmetic_of({scaled, batch_norm(scaled)}), "contract mul add");
}

TEST_F(FoldScales, LeavesWhatIsNotAKnownScaleOfAChannel) {
  const Value y = conv(x_);
  EXPECT_EQ(arithmetic_of({prim::mul(y, per_channel(y, 2))}), "contract mul");
  EXPECT_EQ(arithmetic_of({prim::div(splat_like(y, 3), y)}), "contract div");
  const Value unknown = graph_.add_input("scale", {f32, {4}});
  EXPECT_EQ(arithmetic_of({prim::mul(y, along(y, 1, unknown))}), "contract mul");
  const Value live = matmul(x_, graph_.add_input("w", {f32, {5, 2}}));
  EXPECT_EQ(arithmetic_of({prim::mul(live, splat_like(live, 3))}), "contract mul");
}

TEST_F(FoldScales, StopsAtAnEmptyReshapeThatLosesTheChannels) {
  const Value none = prim::slice(x_, Shape(4, 0), Ints(4, 1), {0, 4, 3, 5});
  const Value y = prim::reshape(matmul(none, frozen(x_, {5, 6})), {0, 4, 3, 500});
  EXPECT_EQ(arithmetic_of({prim::mul(y, per_channel(y, 3))}), "contract mul");
}

TEST_F(FoldScales, LeavesHalfTypesAndIntegers) {
  for (const DType dtype : {f16, bf16, i32}) {
    const Value y = conv(prim::cast(x_, dtype));
    EXPECT_EQ(arithmetic_of({prim::div(y, splat_like(y, 3))}), "cast contract div");
  }
}

TEST_F(FoldScales, LeavesFactorsThatCouldOverflowFlushOrRound) {
  const Value y = conv(x_);
  for (const double scale : {std::numeric_limits<double>::infinity(), std::nan(""), 1e30, 1e-30}) {
    EXPECT_EQ(arithmetic_of({prim::mul(y, splat_like(y, scale))}), "contract mul") << scale;
  }
  EXPECT_EQ(arithmetic_of({prim::div(y, splat_like(y, 0))}), "contract div");
  const Value third = prim::div(y, splat_like(y, 3));
  const Value magic = splat_like(y, 0x1.8p23);
  EXPECT_EQ(arithmetic_of({prim::sub(prim::add(third, magic), magic)}), "contract add sub");
}

TEST_F(FoldScales, AZeroScaleStillMakesNaNOfAnInfinity) {
  const Value y = matmul(prim::div(x_, splat_like(x_, 0)), frozen(x_, {5, 2}));
  EXPECT_EQ(arithmetic_of({prim::mul(y, splat_like(y, 0))}), "div contract");
}

}  // namespace
}  // namespace canela::test
