#include "ir/verifier.h"

#include "ir/prim.gen.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

using namespace ir;

class Verifier : public testing::Test {
 protected:
  std::string complaint() const {
    return error_of([&] { verify(graph); });
  }

  Graph graph;
  Value x = graph.add_input("x", {f32, {Dim::symbol("n")}});
};

TEST_F(Verifier, RefusesAValueThatEscapesItsRegion) {
  Value inner;
  const auto fill = [&](const Values&) { return Values{inner = prim::neg(x)}; };
  const Value condition = prim::scalar(graph, 1.0, boolean);
  graph.add({OpKind::op_if,
             {{condition}},
             {},
             {graph.build_region({}, fill), graph.build_region({}, fill)}});
  EXPECT_EQ(complaint(), "no error");
  prim::abs(inner);
  EXPECT_EQ(complaint(), "prim.abs: an operand is not defined where it is used");
}

TEST_F(Verifier, RefusesARegionUsedTwice) {
  const Region region = graph.build_region({}, [&](const Values&) { return Values{prim::neg(x)}; });
  graph.add({OpKind::op_if, {{prim::scalar(graph, 1.0, boolean)}}, {}, {region, region}});
  EXPECT_EQ(complaint(), "prim.neg: a value is defined twice");
}

TEST_F(Verifier, RefusesAnOutputOfAnotherGraph) {
  Graph other;
  graph.set_outputs({other.add_input("y", {f32, {}})});
  EXPECT_EQ(complaint(), "a result of the program is not defined where it is used");
}

TEST_F(Verifier, RefusesASymbolThatNothingBinds) {
  prim::iota(graph, Dim::symbol("m"));
  EXPECT_EQ(complaint(), "prim.iota: no input gives the size 'm'");
}

TEST_F(Verifier, RefusesAWriteOfAnotherType) {
  graph.add_write({0, prim::cast(x, f64)});
  EXPECT_EQ(complaint(), "the write to input 'x': expected float32[n], got float64[n]");
}

TEST_F(Verifier, RunsTheShapeRulesAgain) {
  const Value y = prim::reduce_sum(x, {0});
  const_cast<Node*>(y.node())->attributes[0] = Ints();
  EXPECT_EQ(complaint(), "prim.reduce_sum: expected a result of float32[n], got float32[1]");
}

}  // namespace
}  // namespace canela::test
