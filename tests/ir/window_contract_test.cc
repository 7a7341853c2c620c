#include <cmath>

#include "ir/interpreter/interpreter.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

using namespace ir;
using testing::HasSubstr;

// The type and the elements of `%y`.
std::pair<std::string, Numbers> evaluated(const std::string& text,
                                          const std::vector<Tensor>& inputs) {
  const Tensor y = interpret(*parse(text + " return %y"), inputs).at(0);
  return {type_of(y).str(), numbers(y)};
}
using Result = std::pair<std::string, Numbers>;

TEST(Window, StepsDilatesAndFills) {
  EXPECT_EQ(evaluated(R"(input %x: int32[n] %y = prim.window(%x, axes=[0], starts=[-1], steps=[2],
                   counts=[3], dilations=[3], sizes=[2], fill=-7))",
                      {counting(i32, {6})}),
            Result("int32[3, 2]", {-7, 2, 1, 4, 3, -7}));
}

TEST(Window, AppendsItsAxesAfterAllOthers) {
  EXPECT_EQ(evaluated(R"(input %x: float32[3, 2, 2] %y = prim.window(%x, axes=[0, 2], starts=[1, 0],
                   steps=[1, 1], counts=[1, 1], dilations=[1, 1], sizes=[2, 3], fill=0.5))",
                      {counting(f32, {3, 2, 2})}),
            Result("float32[1, 2, 1, 2, 3]", {4, 5, 0.5, 8, 9, 0.5, 6, 7, 0.5, 10, 11, 0.5}));
}

TEST(Window, PadsAnOperandOfAnySize) {
  const std::string text = R"(input %x: int8[n] %y = prim.window(%x, axes=[0], starts=[-1],
                              steps=[1], counts=[n + 2], dilations=[1], sizes=[1], fill=9))";
  EXPECT_EQ(evaluated(text, {counting(i8, {2})}), Result("int8[4, 1]", {9, 0, 1, 9}));
  EXPECT_EQ(evaluated(text, {counting(i8, {0})}), Result("int8[2, 1]", {9, 9}));
}

TEST(Window, RefusesBadAttributes) {
  const auto complaint = [](const std::string& attributes) {
    return error_of([&] {
      parse("input %x: int8[4] %y = prim.window(%x, starts=[0], counts=[1], sizes=[1], fill=0, " +
            attributes + ") return %y");
    });
  };
  EXPECT_THAT(complaint("axes=[1], steps=[1], dilations=[1]"), HasSubstr("axes below 1, got [1]"));
  EXPECT_THAT(complaint("axes=[0], steps=[0], dilations=[1]"), HasSubstr("a positive step"));
  EXPECT_THAT(complaint("axes=[0], steps=[1], dilations=[]"), HasSubstr("number of dilations"));
}

TEST(Contract, RepeatsAxesOfSizeOne) {
  const std::string text = R"(input %a: float32[2, k, 1] input %b: float32[1, k, 2]
                              %y = prim.contract(%a, %b, axes=[1]))";
  EXPECT_EQ(evaluated(text, {counting(f32, {2, 3, 1}), counting(f32, {1, 3, 2})}),
            Result("float32[2, 1, 2]", {10, 13, 28, 40}));
  EXPECT_EQ(evaluated(text, {counting(f32, {2, 0, 1}), counting(f32, {1, 0, 2})}),
            Result("float32[2, 1, 2]", {0, 0, 0, 0}));
  EXPECT_EQ(evaluated("input %a: int32[1] input %b: int32[4] %y = prim.contract(%a, %b, axes=[0])",
                      {tensor(i32, {1}, {5}), counting(i32, {4})}),
            Result("int32[1]", {30}));
}

TEST(Contract, RoundsOnceAndWrapsIntegers) {
  const auto dot = [](DType dtype, const Numbers& a, const Numbers& b) {
    const std::string type = std::string(name_of(dtype)) + "[n]";
    return evaluated(
               "input %a: " + type + " input %b: " + type + " %y = prim.contract(%a, %b, axes=[0])",
               {tensor(dtype, {std::ssize(a)}, a), tensor(dtype, {std::ssize(b)}, b)})
        .second.at(0);
  };
  EXPECT_EQ(dot(f16, {2048, 1, 1}, {1, 1, 1}), 2050);
  EXPECT_EQ(dot(f16, {300, -300}, {300, 299}), 300);
  EXPECT_EQ(dot(i8, {100, 3}, {2, 1}), -53);
  EXPECT_TRUE(std::isnan(dot(f32, {0, 1}, {INFINITY, 1})));
}

TEST(Contract, RefusesOperandsThatDoNotMatch) {
  const auto complaint = [](const std::string& a, const std::string& b) {
    return error_of([&] {
      parse("input %a: " + a + " input %b: " + b +
            " %y = prim.contract(%a, %b, axes=[0]) return %y");
    });
  };
  EXPECT_THAT(complaint("int8[3]", "int8[4]"), HasSubstr("axis 0: expected 3, got 4"));
  EXPECT_THAT(complaint("int8[3]", "int8[3, 1]"), HasSubstr("the rank"));
  EXPECT_THAT(complaint("int8[3]", "int32[3]"), HasSubstr("an operand of int8"));
  EXPECT_THAT(complaint("bool[3]", "bool[3]"), HasSubstr("a numeric operand"));
}

TEST(Text, RoundTripsAConvolution) {
  const std::string text =
      "canela 1\n"
      "input %x: float32[n]\n"
      "input %w: float32[1, 3]\n"
      "%0: float32[floordiv(n, 2), 3] = prim.window(%x, axes=[0], starts=[-1], steps=[2], "
      "counts=[floordiv(n, 2)], dilations=[1], sizes=[3], fill=-inf)\n"
      "%1: float32[floordiv(n, 2), 1] = prim.contract(%0, %w, axes=[1])\n"
      "return %1\n";
  EXPECT_EQ(to_text(*parse_text(text)), text);
}

}  // namespace
}  // namespace canela::test
