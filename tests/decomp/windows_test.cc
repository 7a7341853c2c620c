// The forms that products and windows take, and their errors. Values are compared in tests/python.
#include "tests/decomp/support.h"

namespace canela::test {
namespace {

using ir::OpKind;
using testing::ElementsAre;
using testing::HasSubstr;

// A program that applies `call` to %x and %w.
std::string program(const std::string& x, const std::string& w, const std::string& call) {
  return "input %x: float32" + x + " input %w: float32" + w + " %y = " + call + " return %y";
}

std::ptrdiff_t count(OpKind kind, const std::string& x, const std::string& w,
                     const std::string& call) {
  return count_live(*lower(program(x, w, call)), kind);
}

TEST(Products, RepeatAnOperandWithNoBroadcast) {
  const auto graph = lower(program("[b, 1, m, k]", "[4, k, 5]", "matmul(%x, %w)"));
  EXPECT_EQ(output_type(*graph), "float32[b, 4, m, 5]");
  EXPECT_EQ(count_live(*graph, OpKind::prim_broadcast), 0);
  EXPECT_EQ(guards(*graph), 0);
}

TEST(Products, OfInt8AreInt32) {
  const auto graph = lower("input %x: int8[2] %y = matmul(%x, %x) return %y");
  EXPECT_EQ(output_type(*graph), "int32[]");
  EXPECT_THAT(numbers(run(*graph, {tensor(i8, {2}, {100, -100})})), ElementsAre(20000));
}

TEST(Products, NameBothShapesInAnError) {
  EXPECT_EQ(complaint(program("[2, 3]", "[4, 5]", "matmul(%x, %w)")),
            "matmul: the inner size of [2, 3] and [4, 5]: expected 3, got 4");
  const auto graph = lower(program("[m, k]", "[j, 5]", "linear(%x, %w)"));
  EXPECT_THAT(error_of([&] { run(*graph, {counting(f32, {2, 3}), counting(f32, {4, 5})}); }),
              HasSubstr("the inner size of [2, 3] and [4, 5]"));
}

TEST(Einsum, TakesEllipsesAndAnyNumberOfOperands) {
  const auto einsum = [](const std::string& operands, const std::string& equation) {
    return lower(program("[2, 1, 2]", "[2, 2]",
                         "einsum([" + operands + "], equation=\"" + equation + "\")"));
  };
  const std::vector inputs{counting(f32, {2, 1, 2}), counting(f32, {2, 2})};
  EXPECT_THAT(numbers(run(*einsum("%w, %w, %w", "ij, jk, kl"), inputs)),
              ElementsAre(6, 11, 22, 39));
  EXPECT_THAT(numbers(run(*einsum("%x, %w", "...i,...i->..."), inputs)), ElementsAre(1, 3, 3, 13));
  EXPECT_THAT(numbers(run(*einsum("%w", "ii"), inputs)), ElementsAre(3));
}

TEST(Einsum, RefusesAWrongEquation) {
  const auto problem = [](const std::string& equation) {
    return complaint(program("[2]", "[2, 2]", "einsum([%x, %w], equation=\"" + equation + "\")"));
  };
  EXPECT_THAT(problem("i"), HasSubstr("expected 1 operands for the equation, got 2"));
  EXPECT_THAT(problem("i,i"), HasSubstr("expected an operand of rank 1 for 'i', got rank 2"));
  EXPECT_THAT(problem("i,i."), HasSubstr("expected letters"));
  EXPECT_THAT(problem("i,ij->k"), HasSubstr("got 'k'"));
  EXPECT_THAT(problem("i,ij->ii"), HasSubstr("got 'i'"));
}

TEST(Convolutions, TakeOnlyTheWindowsTheyNeed) {
  const auto windows = [](const std::string& w, const std::string& attributes) {
    return count(OpKind::prim_window, "[n, c, h, v]", w, "conv2d(%x, %w, " + attributes + ")");
  };
  EXPECT_EQ(windows("[8, 3, 1, 1]", "strides=[2, 2]"), 0);
  EXPECT_EQ(windows("[8, 16, 3, 3]", "paddings=[1, 1]"), 1);
  EXPECT_EQ(windows("[8, 1, 3, 3]", "paddings=[1, 1], groups=8"), 1);
  EXPECT_EQ(windows("[8, 3, 3, 3]", "paddings=[1, 1]"), 2);  // Few channels are padded first.
}

TEST(Convolutions, TransposedOnesShareAContractionBetweenPhases) {
  const std::string call = "conv2d_transpose(%x, %w, strides=[2, 2])";
  EXPECT_EQ(count(OpKind::prim_contract, "[n, 16, h, v]", "[16, 8, 4, 4]", call), 1);
  EXPECT_EQ(count(OpKind::prim_contract, "[n, 16, h, v]", "[16, 8, 4, 3]", call), 2);
  EXPECT_EQ(count(OpKind::prim_contract, "[n, 16, h, v]", "[16, 8, 1, 1]", call), 1);
}

TEST(Convolutions, NameTheCauseOfAnError) {
  const auto problem = [](const std::string& w, const std::string& attribute) {
    return complaint(program("[1, 4, 5, 5]", w, "conv2d(%x, %w, " + attribute + ")"));
  };
  EXPECT_EQ(problem("[6, 3, 3, 3]", "groups=2"),
            "conv2d: the input channels of [1, 4, 5, 5] and [6, 3, 3, 3] with groups=2: "
            "expected 6, got 4");
  EXPECT_THAT(problem("[5, 2, 3, 3]", "groups=2"),
              HasSubstr("the output channels of [1, 4, 5, 5] and [5, 2, 3, 3] with groups=2"));
  EXPECT_THAT(problem("[6, 4, 3, 3]", "groups=0"), HasSubstr("at least 1 group"));
  EXPECT_THAT(problem("[6, 4, 3, 3]", "strides=[0, 1]"), HasSubstr("2 positive strides"));
  EXPECT_THAT(problem("[6, 4, 3, 3]", "paddings=[1]"), HasSubstr("2 or 4 paddings"));
  EXPECT_THAT(problem("[6, 4, 9, 3]", "groups=1"), HasSubstr("for a kernel of [9, 3]"));
}

TEST(Pooling, AdaptsToEverySizeWithNoGuard) {
  const auto pool = [](const std::string& x, const std::string& size) {
    return lower(program(x, "[]", "pool2d(%x, adaptive=true, kernel_size=" + size + ")"));
  };
  EXPECT_EQ(guards(*pool("[n, 3, h, v]", "[3, 7]")), 0);
  EXPECT_EQ(count_live(*pool("[n, 3, h, 14]", "[1, 7]"), OpKind::prim_gather), 0);
}

TEST(Resampling, RepeatsWithNoGather) {
  EXPECT_EQ(count(OpKind::prim_gather, "[n, 3, h, v]", "[]", "interpolate(%x, scale=[2, 3])"), 0);
  const auto graph = lower(program("[n, 3, h, v]", "[]", "interpolate(%x, scale=[0.5, 2.5])"));
  EXPECT_EQ(guards(*graph), 0);
}

}  // namespace
}  // namespace canela::test
