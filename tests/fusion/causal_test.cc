// Attention skips the keys that a causal mask hides.
#include <fmt/format.h>

#include "tests/fusion/fused.h"

namespace canela::test {
namespace {

// Whether the sum of values runs over only some of the keys. Bands have `rows` queries.
bool skips_keys(const std::string& text, std::int64_t rows) {
  bool skips = false;
  fuse(text, {.schedule =
                  [&](cpu::Scheduler& scheduler, const fusion::Nest& nest) {
                    skips |= nest.contracts() &&
                             fusion::trip_count(nest.stages.front().loops).has_index();
                    return scheduler.preferred(nest);
                  },
              .band =
                  [&](const fusion::Chain& chain) {
                    return fusion::BandShape{chain.axes.size() - 1, rows};
                  }});
  return skips;
}

// There are 37 queries and 50 keys.
std::string attention(std::string_view fill, int diagonal, std::string_view results = "%y") {
  return fmt::format(R"(
    input %q: float32[3, n37, 16]
    input %k: float32[3, n50, 16]
    input %v: float32[3, n50, 24]
    %scores = matmul(%q, %k, transpose_y=true)
    %all = full_like(%scores, value={})
    %mask = triu(%all, diagonal={})
    %masked = add(%scores, %mask)
    %weights = softmax(%masked)
    %y = matmul(%weights, %v)
    return {})",
                     fill, diagonal, results);
}

TEST(Causal, AMaskThatIsAddedHidesKeysAtAnyDiagonal) {
  for (const int diagonal : {1, 14, 45}) {
    for (const int rows : {1, 8, 20}) EXPECT_TRUE(skips_keys(attention("-inf", diagonal), rows));
  }
}

TEST(Causal, SoDoesTheOpWithGroupedHeads) {
  EXPECT_TRUE(skips_keys(R"(
    input %q: float32[2, n45, 6, 16]
    input %k: float32[2, n45, 2, 16]
    input %v: float32[2, n45, 2, 16]
    %y = flash_attn(%q, %k, %v, causal=true)
    return %y)",
                         16));
}

TEST(Causal, AFloorCountsUnlessTheLargestScoreWasSubtracted) {
  // Every key gets the floor's weight here, the hidden ones too.
  EXPECT_FALSE(skips_keys(R"(
    input %q: float32[3, n37, 16]
    input %k: float32[3, n50, 16]
    input %v: float32[3, n50, 24]
    %products = matmul(%q, %k, transpose_y=true)
    %scores = scale(%products, scale=-10)
    %all = full_like(%scores, value=-inf)
    %mask = triu(%all, diagonal=1)
    %masked = add(%scores, %mask)
    %floor = full(shape=[], value=-64, dtype=float32)
    %floored = maximum(%masked, %floor)
    %weights = exp(%floored)
    %total = sum(%weights, axis=[2], keepdim=true)
    %one = full(shape=[], value=1, dtype=float32)
    %inverse = divide(%one, %total)
    %shares = multiply(%weights, %inverse)
    %y = matmul(%shares, %v)
    return %y)",
                          8));
}

TEST(Causal, NothingIsSkippedThatCouldShow) {
  // A large enough score outweighs a finite mask.
  EXPECT_FALSE(skips_keys(attention("-10000", 1), 8));
  EXPECT_FALSE(skips_keys(attention("-inf", 1, "%y, %weights"), 8));
  EXPECT_FALSE(skips_keys(attention("-inf", 1, "%y, %scores"), 8));
}

}  // namespace
}  // namespace canela::test
