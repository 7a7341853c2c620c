#include "runtime/arena.h"

#include <gtest/gtest.h>

#include <random>

namespace canela::runtime {
namespace {

TEST(Arena, AChainOfKernelsNeedsTwoBuffers) {
  std::vector<Lifetime> chain(20);
  for (std::size_t i = 0; i < chain.size(); ++i) chain[i] = {1000, i, i + 1};
  EXPECT_EQ(lay_out_arena(chain).bytes, 2 * round_up_to_alignment(1000));
}

TEST(Arena, BuffersThatLiveTogetherNeverOverlap) {
  std::mt19937 random(1);
  std::vector<Lifetime> buffers(300);
  for (Lifetime& buffer : buffers) {
    const std::size_t first = random() % 40;
    buffer = {1 + random() % 5000, first, first + random() % 6};
  }
  const auto [offsets, bytes] = lay_out_arena(buffers);
  for (std::size_t a = 0; a < buffers.size(); ++a) {
    EXPECT_EQ(offsets[a], round_up_to_alignment(offsets[a]));
    EXPECT_LE(offsets[a] + buffers[a].bytes, bytes);
    for (std::size_t b = 0; b < a; ++b) {
      if (buffers[a].last < buffers[b].first || buffers[b].last < buffers[a].first) continue;
      EXPECT_TRUE(offsets[a] + buffers[a].bytes <= offsets[b] ||
                  offsets[b] + buffers[b].bytes <= offsets[a]);
    }
  }
}

}  // namespace
}  // namespace canela::runtime
