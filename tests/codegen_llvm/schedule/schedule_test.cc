// Which schedules a nest has, which one it gets, and that each computes the right values.
#include <fmt/format.h>

#include <set>

#include "tests/fusion/fused.h"

namespace canela::test {
namespace {

using Kind = cpu::Schedule::Kind;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::string convolution(int channels, int side) {
  return fmt::format(R"(
    input %x: float32[1, n{1}, n{1}, {0}]
    %count = arange(start=0, end={2}, step=1, dtype=float32)
    %flat = sin(%count)
    %w = reshape(%flat, shape=[{0}, {0}, 3, 3])
    %sums = conv2d(%x, %w, paddings=[1, 1], data_format="NHWC")
    %y = relu(%sums)
    return %y)",
                     channels, side, channels * channels * 9);
}

constexpr const char* kSmallK = R"(
  input %x: float32[n100, 8]
  input %w: float32[8, 32]
  %y = matmul(%x, %w)
  return %y)";

constexpr const char* kPool = R"(
  input %x: float32[2, n9, n11, 20]
  %y = pool2d(%x, kernel_size=[3, 3], strides=[1, 1], paddings=[1, 1], data_format="NHWC", pooling_type="max")
  return %y)";

std::string flipped(const char* shape) {
  return fmt::format("input %x: float32[{}] %y = transpose(%x, perm=[1, 0]) return %y", shape);
}

TEST(Schedule, EveryCandidateGivesTheRightValues) {
  std::set<Kind> kinds;
  for (const std::string& text :
       {convolution(16, 10), flipped("n31, n77"), std::string(kSmallK), std::string(kPool)}) {
    for (std::size_t position = 0, count = 1; position < count; ++position) {
      fuse(text, {.schedule = [&](cpu::Scheduler& scheduler, const fusion::Nest& nest) {
             const auto candidates = scheduler.candidates(nest);
             count = std::max(count, candidates.size());
             const cpu::Schedule& schedule = candidates[position % candidates.size()].schedule;
             kinds.insert(schedule.kind);
             return schedule;
           }});
    }
  }
  EXPECT_THAT(kinds, testing::ElementsAre(Kind::rows, Kind::lanes, Kind::transposed, Kind::window,
                                          Kind::small_k, Kind::gemm, Kind::winograd));
}

TEST(Schedule, AProductTakesAnyRegisterTileAndBlocks) {
  int forced = 0;
  for (const int rows : {2, 5}) {
    fuse("input %x: float32[n37, n50] input %w: float32[n50, n70] %y = matmul(%x, %w) return %y",
         {.schedule = [&](cpu::Scheduler& scheduler, const fusion::Nest& nest) {
           const auto candidates = scheduler.candidates(nest);
           cpu::Schedule schedule = candidates.front().schedule;
           const std::int64_t lanes = schedule.tile.width / schedule.tile.vectors;
           forced += schedule.kind == Kind::gemm ? 1 : 0;
           schedule.tile = {rows, 2, 2 * lanes};
           schedule.blocks = {std::int64_t{3} * rows, 4 * lanes, 12};
           return schedule;
         }});
  }
  EXPECT_EQ(forced, 2);
}

TEST(Schedule, EveryAlternativeThatTuningTimesGivesTheRightValues) {
  for (const std::string& text : {convolution(32, 14), std::string(kSmallK),
                                  std::string("input %x: float32[n70, 90] input %w: float32[90, "
                                              "100] %y = matmul(%x, %w) return %y")}) {
    for (std::size_t round = 1, most = 2; round < most; ++round) {
      fuse(text, {.schedule = [&](cpu::Scheduler& scheduler, const fusion::Nest& nest) {
             const auto alternatives = scheduler.alternatives(nest);
             most = std::max(most, alternatives.size());
             return alternatives[round % alternatives.size()];
           }});
    }
  }
}

TEST(Schedule, SmallGroupsShareAVector) {
  const Fused fused = fuse(R"(
    input %x: float32[1, n9, n11, 48]
    input %w: float32[48, 4, 3, 3]
    %y = conv2d(%x, %w, paddings=[1, 1], groups=12, data_format="NHWC")
    return %y)");
  EXPECT_THAT(fused.emit("schedules"), HasSubstr(")\n    window, vectors along"));
  EXPECT_THAT(fused.emit("llvm", "avx2"), HasSubstr("llvm.x86.avx2.permd"));
}

TEST(Schedule, TheTapsOfFewFiltersFillTheColumns) {
  const Fused fused = fuse(R"(
    input %x: float32[1, n9, n11, 32]
    input %w: float32[3, 32, 5, 5]
    %y = conv2d(%x, %w, paddings=[2, 3], dilations=[1, 2], data_format="NHWC")
    return %y)");
  EXPECT_THAT(fused.emit("kernels"), HasSubstr("float32[15*n11*n9]"));
}

TEST(Schedule, AGroupNormOfPixelsRunsAlongAllTheirChannels) {
  const Fused fused = fuse(R"(
    input %x: float32[2, n30, n20, 96]
    %y = group_norm(%x, groups=8, data_format="NHWC")
    return %y)");
  EXPECT_THAT(fused.emit("kernels"), HasSubstr(" < 96)"));
}

TEST(Schedule, ABlockMayCutADepthOfSeveralLoops) {
  const char* text = R"(
    input %x: float32[1, 12, 12, 5]
    input %w: float32[16, 5, 1, 7]
    %y = conv2d(%x, %w, data_format="NHWC")
    return %y)";
  std::int64_t whole = 0;
  fuse(text, {.schedule = [&](cpu::Scheduler& scheduler, const fusion::Nest& nest) {
         const auto candidates = scheduler.candidates(nest);
         cpu::Schedule schedule = candidates.front().schedule;
         if (schedule.kind == Kind::gemm) whole = std::exchange(schedule.blocks.depth, 2);
         return schedule;
       }});
  EXPECT_GT(whole, 2);
}

TEST(Schedule, TheListingHasTheChosenOneFirst) {
  EXPECT_THAT(
      fuse(convolution(64, 12)).emit("schedules", "avx2"),
      ContainsRegex("\\)\n    winograd F.4x4, 3x3., vectors along i[0-9]+, register tile 6x16, "
                    "blocks 24x64x64: [0-9]+ cycles\n    winograd F.2x2, 3x3.[^\n]*\n    gemm"));
  EXPECT_THAT(fuse(kSmallK).emit("schedules"), HasSubstr(")\n    small-K, vectors along"));
  EXPECT_THAT(fuse(kPool).emit("schedules"), HasSubstr(")\n    window, vectors along"));
}

TEST(Schedule, TheLongPartsOfASplitAreCopiedOneAfterAnother) {
  for (const auto& [length, has_one_nest] : {std::pair(10'000, false), std::pair(10, true)}) {
    const Fused fused = fuse(fmt::format(
        "input %x: float32[n3, {}] [%a, %b] = split_with_num(%x, num=2, axis=1) return %a, %b",
        length));
    EXPECT_EQ(fused.kernels, 1);
    const std::string kernels = fused.emit("kernels");
    EXPECT_EQ(kernels.find("tiles") == kernels.rfind("tiles"), has_one_nest) << kernels;
  }
}

TEST(Schedule, LongReductionsAreSplit) {
  for (const char* ops :
       {"%squares = multiply(%x, %x) %y = sum(%squares, axis=[0])", "%y = mean(%x)"}) {
    const Fused fused = fuse(fmt::format("input %x: float32[1001, 75] {} return %y", ops));
    EXPECT_EQ(fused.kernels, 1);
    EXPECT_THAT(fused.explanation, HasSubstr("a split reduction"));
  }
}

TEST(Schedule, ASplitReductionKeepsItsRowsLong) {
  const Fused fused = fuse(R"(
    input %x: float32[256, 1000]
    input %shift: float32[256, 1]
    %shifted = subtract(%x, %shift)
    %e = exp(%shifted)
    %terms = multiply(%e, %x)
    %y = sum(%terms)
    return %y)");
  EXPECT_THAT(fused.explanation, HasSubstr("a split reduction"));
  EXPECT_THAT(fused.emit("kernels"), HasSubstr(" < 1000)"));
}

TEST(Schedule, NarrowAxesAndTransposesNeedNoGather) {
  const std::string boxes = R"(
    input %boxes: float32[n301, 4]
    [%x1, %y1, %x2, %y2] = split_with_num(%boxes, num=4, axis=1)
    %width = subtract(%x2, %x1)
    %height = subtract(%y2, %y1)
    %y = concat([%width, %height, %x1, %y1], axis=1)
    return %y)";
  for (const std::string& text :
       {boxes, flipped("n301, 3"), flipped("3, n301"), flipped("n301, n77")}) {
    const Fused fused = fuse(text);
    EXPECT_EQ(fused.kernels, 1);
    EXPECT_THAT(fused.emit("llvm"), Not(HasSubstr("llvm.masked.gather")));
    EXPECT_THAT(fused.emit("llvm"), Not(HasSubstr("llvm.masked.scatter")));
  }
}

TEST(Schedule, UnrollingAShortAxisKeepsEachTilesOwnValues) {
  const Fused fused = fuse(R"(
    input %a: float32[n70, 4]
    input %b: float32[n30, 4]
    %boxes = concat([%a, %b], axis=0)
    [%centre, %size] = split_with_num(%boxes, num=2, axis=1)
    %whole = exp(%size)
    %reach = scale(%whole, scale=0.5)
    %low = subtract(%centre, %reach)
    %high = add(%centre, %reach)
    %y = concat([%low, %high], axis=1)
    return %y)");
  EXPECT_EQ(fused.kernels, 1);
  EXPECT_THAT(fused.emit("llvm", "avx2"), HasSubstr("fmul <8 x float>"));
  EXPECT_THAT(fused.emit("llvm", "avx2"), Not(HasSubstr("llvm.masked.gather")));
}

TEST(Schedule, DynamicShapesGetFullVectorsAndAMaskedTail) {
  const Fused fused = fuse("input %x: float32[n5, n37] %y = softmax(%x) return %y");
  EXPECT_THAT(fused.emit("llvm", "sse2"), HasSubstr("llvm.masked.store.v4f32"));
  EXPECT_THAT(fused.emit("llvm", "avx2"), HasSubstr("llvm.masked.store.v8f32"));
  EXPECT_THAT(fused.emit("llvm", "avx512"), HasSubstr("llvm.masked.store.v16f32"));
  EXPECT_THAT(fused.emit("asm", "avx512"), HasSubstr("zmm"));
}

TEST(Schedule, StoresPastTheCacheAreRightAtEveryAlignment) {
  const Fused fused =
      fuse("input %x: float32[n4200, 1003] input %b: float32[1003] %y = add(%x, %b) return %y");
  EXPECT_THAT(fused.emit("llvm"), HasSubstr("nontemporal"));
}

}  // namespace
}  // namespace canela::test
