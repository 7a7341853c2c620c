#include "ir/interpreter/interpreter.h"

#include <cmath>
#include <limits>

#include "tests/ir/support.h"

namespace canela::test {
namespace {

using namespace ir;
using enum OpKind;
using testing::HasSubstr;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr std::int64_t kLowest = std::numeric_limits<std::int64_t>::min();

Scalar integer(std::int64_t value) { return value; }

std::vector<Numbers> run(const std::string& text, const std::vector<Tensor>& inputs,
                         Precision precision = Precision::declared) {
  std::vector<Numbers> results;
  for (const Tensor& result : interpret(*parse(text), inputs, precision)) {
    results.push_back(numbers(result));
  }
  return results;
}
using Results = std::vector<Numbers>;

TEST(Convert, RoundsFloats) {
  EXPECT_EQ(convert(2049.0, f16), Scalar(2048.0));
  EXPECT_EQ(convert(2051.0, f16), Scalar(2052.0));
  EXPECT_EQ(convert(65520.0, f16), Scalar(kInf));
  EXPECT_EQ(convert(257.0, bf16), Scalar(256.0));
  EXPECT_EQ(convert(259.0, bf16), Scalar(260.0));
  EXPECT_TRUE(std::isnan(as_double(convert(kNan, bf16))));
  // Through a double, this would become a tie and round down.
  EXPECT_EQ(convert(integer((1LL << 60) + (1LL << 36) + 1), f32), Scalar(0x1p60 + 0x1p37));
}

TEST(Convert, TruncatesAndWrapsIntegers) {
  EXPECT_EQ(convert(-2.9, i32), integer(-2));
  EXPECT_EQ(convert(300.5, u8), integer(44));
  EXPECT_EQ(convert(integer(200), i8), integer(-56));
  EXPECT_EQ(convert(3e9, i32), integer(-(1LL << 31)));
  EXPECT_EQ(convert(3e9, i16), integer(0));
  EXPECT_EQ(convert(kNan, i64), integer(kLowest));
  EXPECT_EQ(convert(kNan, boolean), integer(1));
  EXPECT_EQ(convert(-0.0, boolean), integer(0));
}

TEST(Apply, FollowsTheIntegerRules) {
  EXPECT_EQ(apply(prim_div, i32, {{integer(-7), integer(2)}}), integer(-3));
  EXPECT_EQ(apply(prim_rem, i32, {{integer(-7), integer(2)}}), integer(-1));
  EXPECT_EQ(apply(prim_div, i64, {{integer(kLowest), integer(-1)}}), integer(kLowest));
  EXPECT_EQ(apply(prim_rem, i64, {{integer(kLowest), integer(-1)}}), integer(0));
  EXPECT_EQ(apply(prim_abs, i8, {{integer(-128)}}), integer(-128));
  EXPECT_EQ(apply(prim_sub, u8, {{integer(1), integer(2)}}), integer(255));
  EXPECT_EQ(apply(prim_bit_not, boolean, {{integer(1)}}), integer(0));
  EXPECT_EQ(error_of([] { apply(prim_rem, i8, {{integer(1), integer(0)}}); }),
            "integer division by zero");
}

TEST(Apply, FollowsTheFloatRules) {
  for (const OpKind kind : {prim_max, prim_min}) {
    EXPECT_TRUE(std::isnan(as_double(apply(kind, f32, {{1.0, kNan}}))));
    EXPECT_TRUE(std::isnan(as_double(apply(kind, f32, {{kNan, 1.0}}))));
    EXPECT_TRUE(std::signbit(as_double(apply(kind, f32, {{-0.0, 0.0}}))));
  }
  EXPECT_EQ(apply(prim_ne, f32, {{kNan, kNan}}), integer(1));
  EXPECT_EQ(apply(prim_rint, f32, {{2.5}}), Scalar(2.0));
  EXPECT_EQ(apply(prim_add, f16, {{2048.0, 1.0}}), Scalar(2048.0));
  EXPECT_EQ(apply(prim_sigmoid, f32, {{-kInf}}), Scalar(0.0));
}

TEST(Apply, CoversEveryElementwisePrimitive) {
  for (const OpInfo& info : all_ops()) {
    if (!info.elementwise || info.kind == prim_cast || info.kind == prim_select ||
        info.kind == prim_check)
      continue;
    const Domain domain = info.elementwise->domain;
    const DType dtype = domain == Domain::bits || domain == Domain::integers ? i32 : f32;
    const Scalars ones(info.operands.size(), convert(1.0, dtype));
    EXPECT_TRUE(std::isfinite(as_double(apply(info.kind, dtype, ones)))) << info.name;
  }
}

TEST(Interpreter, MovesElements) {
  EXPECT_EQ(run(R"(input %x: int16[2, n]
                   %t = prim.transpose(%x, perm=[1, 0])
                   %s = prim.slice(%x, starts=[1, n - 1], steps=[1, -2], shape=[1, 2])
                   %b = prim.broadcast(%s, shape=[2, 2])
                   %c = prim.concat([%x, %b], axis=1)
                   return %t, %s, %c)",
                {counting(i16, {2, 3})}),
            (Results{{0, 3, 1, 4, 2, 5}, {5, 3}, {0, 1, 2, 5, 3, 3, 4, 5, 5, 3}}));
}

TEST(Interpreter, BroadcastsOpenAxesEitherWay) {
  const std::string text = R"(input %x: float32[n]
                              %y = prim.broadcast(%x, shape=[3], open_axes=[0])
                              return %y)";
  EXPECT_EQ(run(text, {tensor(f32, {1}, {7})}), (Results{{7, 7, 7}}));
  EXPECT_EQ(run(text, {counting(f32, {3})}), (Results{{0, 1, 2}}));
  EXPECT_THAT(error_of([&] { run(text, {counting(f32, {2})}); }), HasSubstr("expected 3 or 1"));
}

TEST(Interpreter, GathersAndChecksIndices) {
  const std::string text = R"(input %x: float32[2, 3] input %j: int64[2]
                              %i = prim.iota(size=2)
                              %y = prim.gather(%x, [%i, %j]) from "take" 0
                              return %y)";
  EXPECT_EQ(run(text, {counting(f32, {2, 3}), tensor(i64, {2}, {2, 1})}), (Results{{2, 4}}));
  EXPECT_EQ(error_of([&] { run(text, {counting(f32, {2, 3}), tensor(i64, {2}, {3, 1})}); }),
            "take: index out of range on axis 1: expected one in [0, 3), got 3");
}

TEST(Interpreter, ReducesAndGivesIdentitiesOverNothing) {
  const auto reduce = [](DType dtype, std::int64_t n) {
    return run("input %x: " + std::string(name_of(dtype)) + R"([2, n]
                %0 = prim.reduce_sum(%x, axes=[1])  %1 = prim.reduce_prod(%x, axes=[1])
                %2 = prim.reduce_max(%x, axes=[1])  %3 = prim.reduce_min(%x, axes=[0, 1])
                return %0, %1, %2, %3)",
               {counting(dtype, {2, n})});
  };
  EXPECT_EQ(reduce(f32, 3), (Results{{3, 12}, {0, 60}, {2, 5}, {0}}));
  EXPECT_EQ(reduce(f16, 0), (Results{{0, 0}, {1, 1}, {-kInf, -kInf}, {kInf}}));
  EXPECT_EQ(reduce(i8, 0), (Results{{0, 0}, {1, 1}, {-128, -128}, {127}}));
  EXPECT_EQ(reduce(u8, 0), (Results{{0, 0}, {1, 1}, {0, 0}, {255}}));
}

TEST(Interpreter, SumsInDoubleAndCanComputeEverythingInIt) {
  const std::string text = R"(input %x: float32[3] input %one: float32[3]
                              %sum = prim.reduce_sum(%x, axes=[0])
                              %more = prim.add(%x, %one)
                              %back = prim.sub(%more, %x)
                              return %sum, %back)";
  const std::vector inputs = {tensor(f32, {3}, {1e8, 1, -1e8}), tensor(f32, {3}, {1, 1, 1})};
  EXPECT_EQ(run(text, inputs), (Results{{1}, {0, 1, 0}}));
  EXPECT_EQ(run(text, inputs, Precision::float64), (Results{{1}, {1, 1, 1}}));
}

TEST(Interpreter, ASumOfDoublesKeepsItsSmallTerms) {
  EXPECT_EQ(run("input %x: float64[3] %y = prim.reduce_sum(%x, axes=[0]) return %y",
                {tensor(f64, {3}, {1, 0x1p-53, 0x1p-53})}),
            (Results{{1 + 0x1p-52}}));
}

TEST(Interpreter, ReturnsWritesAndLeavesInputsAlone) {
  const auto graph = parse("input %x: float32[2] %y = prim.neg(%x) write %x = %y return %x");
  const Tensor x = tensor(f32, {2}, {1, 2});
  const auto results = interpret(*graph, {{x}});
  EXPECT_EQ(numbers(results.at(1)), (Numbers{-1, -2}));
  EXPECT_EQ(numbers(x), (Numbers{1, 2}));
  EXPECT_NE(results[0].data(), x.data());
}

TEST(Interpreter, StartsFromKnownValues) {
  const auto graph = parse(R"(input %x: int32[n]
                              %q = prim.div(%x, %x)
                              %y = prim.neg(%q)
                              return %y)");
  const auto results = interpret(*graph, graph->outputs(), {{"n", 2}},
                                 {{graph->nodes()[0]->result(), tensor(i32, {2}, {4, 5})}});
  EXPECT_EQ(numbers(results.at(0)), (Numbers{-4, -5}));
}

TEST(Interpreter, RefusesWrongInputsAndComposites) {
  const std::string text = "input %x: float32[n] guard n >= 2 %y = pow(%x) return %y";
  EXPECT_EQ(error_of([&] { run(text, {counting(f64, {2})}); }),
            "input 'x': wrong dtype: expected float32[n], got float64[2]");
  EXPECT_THAT(error_of([&] { run(text, {counting(f32, {1})}); }), HasSubstr("fail a guard"));
  EXPECT_THAT(error_of([&] { run(text, {counting(f32, {2})}); }), HasSubstr("primitives, got pow"));
}

}  // namespace
}  // namespace canela::test
