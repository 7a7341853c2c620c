// Which ops share a kernel, what the kernel looks like, and that it computes the right values.
#include <fmt/format.h>

#include "tests/fusion/fused.h"

namespace canela::test {
namespace {

using testing::HasSubstr;
using testing::Not;

TEST(Fusion, ARowSumAndItsUserAreStagesOfOneNest) {
  const Fused fused = fuse(R"(
    input %x: float32[8, 100]
    %total = sum(%x, axis=[1], keepdim=true)
    %y = divide(%x, %total)
    return %y)");
  EXPECT_EQ(fused.emit("kernels"), R"(input0: float32[800]
result0: float32[800]
local2: float32[1]
kernel 0
  tiles (i0 < 8)
    stage (i1 < 100)
      %0 = input0[100*i0 + i1]
      local2[0] = reduce add %0
    stage (i4 < 100)
      %0 = input0[100*i0 + i4]
      %1 = local2[0]
      %2 = div(%0, %1)
      result0[100*i0 + i4] = %2
)");
}

TEST(Fusion, NormsAreOneKernelWithNoTemporary) {
  for (const char* n : {"", "n"}) {
    const Fused fused = fuse(fmt::format(R"(
      input %x: float32[{0}6, {0}5, {0}100]
      input %r: float32[{0}6, {0}5, {0}100]
      input %w: float32[{0}100]
      %sum = add(%x, %r)
      %y = layer_norm(%sum, %w, %w, begin_norm_axis=2)
      return %y)",
                                         n));
    EXPECT_EQ(fused.kernels, 1);
    EXPECT_THAT(fused.emit("kernels"), Not(HasSubstr("temporary")));
  }
}

TEST(Fusion, SoftmaxComputesEachExponentialOnce) {
  const Fused fused = fuse(R"(
    input %x: float32[n4, 3, n9, n37]
    input %mask: float32[n4, 1, 1, n37]
    %scaled = scale(%x, scale=0.125)
    %masked = add(%scaled, %mask)
    %y = softmax(%masked)
    return %y)");
  EXPECT_EQ(fused.kernels, 1);
  const std::string text = fused.emit("kernels");
  EXPECT_EQ(text.find("exp("), text.rfind("exp("));
}

TEST(Fusion, SoftmaxOverChannelsIsOneKernel) {
  EXPECT_EQ(fuse("input %x: float32[2, 19, n13, n11] %y = softmax(%x, axis=1) return %y").kernels,
            1);
}

TEST(Fusion, PassesThroughReshapes) {
  const Fused grouped = fuse(R"(
    input %x: float32[n3, 8, n5, n7]
    input %w: float32[8]
    %normal = group_norm(%x, %w, %w, groups=4)
    %y = relu(%normal)
    return %y)");
  EXPECT_EQ(grouped.kernels, 1);
  const Fused merged = fuse(R"(
    input %x: float32[6, 5, 32]
    input %z: float32[6, 5, 32]
    %rows = reshape(%x, shape=[30, 32])
    %p = softmax(%rows)
    %back = reshape(%p, shape=[6, 5, 32])
    %y = multiply(%back, %z)
    return %y)");
  EXPECT_EQ(merged.kernels, 1);
  EXPECT_THAT(merged.emit("kernels"), Not(HasSubstr("floordiv")));
}

TEST(Fusion, PassesThroughATransposeOfRows) {
  const Fused fused = fuse(R"(
    input %x: float32[4, 5, 6, 32]
    %p = softmax(%x)
    %y = transpose(%p, perm=[0, 2, 1, 3])
    return %y)");
  EXPECT_EQ(fused.kernels, 1);
}

TEST(Fusion, PartitionsALoopAtAConcatSoThatItNeedsNoSelect) {
  const Fused fused = fuse(R"(
    input %x: float32[n9, 4, 96]
    input %angle: float32[n9, 1, 96]
    [%low, %high] = split_with_num(%x, num=2, axis=2)
    %negated = scale(%high, scale=-1)
    %rotated = concat([%negated, %low], axis=2)
    %a = multiply(%x, %angle)
    %b = multiply(%rotated, %angle)
    %y = add(%a, %b)
    return %y)");
  EXPECT_EQ(fused.kernels, 1);
  EXPECT_THAT(fused.emit("kernels"), Not(HasSubstr("select")));
  EXPECT_THAT(fused.emit("kernels"), Not(HasSubstr(" if ")));
}

TEST(Fusion, PartitionsAConcatOfFlattenedTransposes) {
  const Fused fused = fuse(R"(
    input %a: float32[1, 12, n9, n11]
    input %b: float32[1, 12, n5, n6]
    %a1 = transpose(%a, perm=[0, 2, 3, 1])
    %a2 = reshape(%a1, shape=[1, -1, 4])
    %b1 = transpose(%b, perm=[0, 2, 3, 1])
    %b2 = reshape(%b1, shape=[1, -1, 4])
    %y = concat([%a2, %b2], axis=1)
    return %y)");
  EXPECT_EQ(fused.kernels, 1);
  EXPECT_THAT(fused.emit("kernels"), Not(HasSubstr("select")));
  EXPECT_THAT(fused.emit("kernels"), Not(HasSubstr("floordiv")));
}

TEST(Fusion, ManyPartsOfARowAreNotOneNest) {
  std::string text = "input %x: float32[20, 30]";
  std::vector<std::string> columns;
  for (int i = 0; i < 20; ++i) {
    text += fmt::format(R"(
      %row{0} = slice(%x, axes=[0], starts=[{0}], ends=[{1}])
      %flat{0} = reshape(%row{0}, shape=[30])
      %column{0} = scale(%flat{0}, scale={0}))",
                        i, i + 1);
    columns.push_back(fmt::format("%column{}", i));
  }
  const Fused fused =
      fuse(fmt::format("{} %y = stack([{}], axis=1) return %y", text, fmt::join(columns, ", ")));
  EXPECT_EQ(fused.kernels, 1);
  const std::string kernels = fused.emit("kernels");
  EXPECT_NE(kernels.find("tiles"), kernels.rfind("tiles"));
}

TEST(Fusion, ReducesOverAConcatWithGuardedLoads) {
  const Fused fused = fuse(R"(
    input %a: float32[5, n21]
    input %b: float32[5, n30]
    %both = concat([%a, %b], axis=1)
    %y = sum(%both, axis=[1])
    return %y)");
  EXPECT_EQ(fused.kernels, 1);
  EXPECT_THAT(fused.emit("kernels"), HasSubstr(" if "));
}

TEST(Fusion, SiblingsAndSeveralOutputsShareAKernel) {
  const Fused fused = fuse(R"(
    input %x: float32[n20, n50]
    %e = exp(%x)
    %total = sum(%e, axis=[1])
    %largest = max(%x, axis=[1])
    %twice = scale(%largest, scale=2)
    %y = add(%e, %x)
    return %e, %total, %twice, %y)");
  EXPECT_EQ(fused.kernels, 1);
}

TEST(Fusion, APerChannelScaleIsNotAKernel) {
  const Fused fused = fuse(R"(
    input %x: float32[2, 8, 30, 30]
    input %w: float32[8]
    %normal = batch_norm(%x, %w, %w, %w, %w)
    %positive = relu(%normal)
    %y = add(%positive, %x)
    return %y)");
  EXPECT_EQ(fused.kernels, 1);
}

TEST(Fusion, AnExpensiveBroadcastOperandIsComputedOnce) {
  const Fused fused = fuse(R"(
    input %x: float32[300, 200]
    input %angle: float32[200]
    %cosine = cos(%angle)
    %y = multiply(%x, %cosine)
    return %y)");
  EXPECT_EQ(fused.kernels, 2);
}

TEST(Fusion, WhatASumDownColumnsCannotHoistIsComputedOnce) {
  const Fused fused = fuse(R"(
    input %x: float32[6, 13, 1]
    input %w: float32[3000]
    %e = exp(%x)
    %terms = multiply(%e, %w)
    %y = sum(%terms, axis=[1])
    return %y)");
  EXPECT_EQ(fused.kernels, 2);
}

TEST(Fusion, ATableOfPositionsIsComputedAsItIsCompiled) {
  const Fused fused = fuse(R"(
    input %x: float32[n2, 3000]
    %positions = arange(start=0, end=3000, step=1, dtype=float32)
    %table = sin(%positions)
    %y = add(%x, %table)
    return %y)");
  const std::string kernels = fused.emit("kernels");
  EXPECT_LT(kernels.find("sin("), kernels.find("kernel 0")) << kernels;
}

TEST(Fusion, ExplainsARefusal) {
  const Fused fused =
      fuse("input %x: float32[40, 50] %p = softmax(%x) %y = sum(%p, axis=[0]) return %y");
  EXPECT_EQ(fused.kernels, 2);
  EXPECT_THAT(fused.explanation,
              HasSubstr("not fused with kernel 0: their reductions do not keep the same axes"));
}

TEST(Fusion, ATileNeverReadsItsNeighbour) {
  const Fused fused = fuse(R"(
    input %x: float32[40, 50]
    %rows = softmax(%x)
    %rest = slice(%rows, axes=[0], starts=[1], ends=[40])
    %first = slice(%rows, axes=[0], starts=[0], ends=[1])
    %next = concat([%rest, %first], axis=0)
    %y = add(%rows, %next)
    return %rows, %y)");
  EXPECT_EQ(fused.kernels, 2);
  EXPECT_THAT(fused.explanation, HasSubstr("it reads elements that other tiles compute"));
}

TEST(Fusion, CodeGrowsLinearlyWithRoundsOfAStencil) {
  const auto size_after = [](int rounds) {
    std::string text = "input %x0: float32[n200]";
    for (int i = 0; i < rounds; ++i) {
      text += fmt::format(R"(
        %right{0} = slice(%x{0}, axes=[0], starts=[1], ends=[2147483647])
        %left{0} = slice(%x{0}, axes=[0], starts=[0], ends=[-1])
        %x{1} = add(%right{0}, %left{0}))",
                          i, i + 1);
    }
    return fuse(fmt::format("{} return %x{}", text, rounds)).emit("kernels").size();
  };
  EXPECT_LT(size_after(40), 3 * size_after(20));
}

TEST(Fusion, TwoSoftmaxesThatMeetShareAKernel) {
  for (const std::string end : {"return %y", "%z = sum(%y, axis=[1]) return %z"}) {
    const Fused fused = fuse(R"(
      input %a: float32[n40, 300]
      input %b: float32[n40, 300]
      %p = softmax(%a)
      %q = softmax(%b)
      %y = multiply(%p, %q) )" +
                             end);
    EXPECT_EQ(fused.kernels, 1) << fused.explanation;
  }
}

}  // namespace
}  // namespace canela::test
