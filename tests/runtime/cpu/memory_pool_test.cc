#include "runtime/cpu/memory_pool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <chrono>
#include <cstring>
#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "canela/error.h"
#include "canela/resources.h"
#include "canela/tensor.h"
#include "tests/runtime/child_process.h"

namespace canela::runtime {
namespace {

constexpr std::size_t kMiB = 1 << 20;

class MemoryPoolTest : public testing::Test {
 protected:
  MemoryPoolTest() { trim_memory(); }
};

std::uintptr_t address_of(const std::shared_ptr<void>& block) {
  return reinterpret_cast<std::uintptr_t>(block.get());
}

std::shared_ptr<void> filled(std::size_t bytes, char fill = 1) {
  std::shared_ptr<void> block = allocate(bytes);
  std::memset(block.get(), fill, bytes);
  return block;
}

long page_faults() {
  rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

TEST_F(MemoryPoolTest, BlocksAreAlignedAndComeBackAfterTheirLastOwner) {
  for (const std::size_t bytes : {0UL, 1UL, 65UL, 65536UL, 65537UL, 2 * kMiB, 5 * kMiB + 1}) {
    std::shared_ptr<void> block = filled(bytes);
    const std::uintptr_t address = address_of(block);
    EXPECT_NE(address, 0);
    EXPECT_EQ(address % kAlignment, 0);
    std::shared_ptr<void> copy = block;
    block.reset();
    EXPECT_NE(address_of(allocate(bytes)), address);
    copy.reset();
    EXPECT_EQ(address_of(allocate(bytes)), address);
  }
}

TEST_F(MemoryPoolTest, ARepeatedCallFaultsInNoPages) {
  const auto call = [] {
    const std::shared_ptr<void> result = filled(9 * kMiB);
    for (const std::size_t bytes : {30 * kMiB, 40000UL, 20 * kMiB, 7 * kMiB, 300000UL}) {
      filled(bytes);
    }
  };
  call();
  const long before = page_faults();
  for (int i = 0; i < 3; ++i) call();
  EXPECT_EQ(page_faults(), before);
}

TEST_F(MemoryPoolTest, ASmallResultDoesNotHoldALargeBlock) {
  const std::uintptr_t large = address_of(allocate(8 * kMiB));
  EXPECT_NE(address_of(allocate(kMiB)), large);
  EXPECT_EQ(address_of(allocate(6 * kMiB)), large);
}

TEST_F(MemoryPoolTest, IdleBytesStayBounded) {
  for (std::size_t size = 1; size <= 100; ++size) allocate(size * kMiB);
  EXPECT_LT(idle_bytes(), 250 * kMiB);
  trim_memory();
  std::vector<std::shared_ptr<void>> blocks(1000);
  for (auto& block : blocks) block = allocate(60000);
  blocks.clear();
  EXPECT_LE(idle_bytes(), 16 * kMiB);
}

std::size_t resident_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * 4096;
}

TEST_F(MemoryPoolTest, APeakThatHappensOnceIsNotKept) {
  const std::size_t before = resident_bytes();
  filled(300 * kMiB);
  EXPECT_EQ(idle_bytes(), 0);
  EXPECT_LT(resident_bytes(), before + 8 * kMiB);

  std::vector<std::shared_ptr<void>> blocks(40);
  for (auto& block : blocks) block = allocate(10 * kMiB);
  blocks.clear();
  EXPECT_THAT(idle_bytes(), testing::AllOf(testing::Gt(240 * kMiB), testing::Le(256 * kMiB)));
}

TEST_F(MemoryPoolTest, APeakThatRecursIsKeptUntilItStops) {
  filled(300 * kMiB);
  filled(300 * kMiB);
  const long before = page_faults();
  filled(300 * kMiB);
  EXPECT_EQ(page_faults(), before);

  std::this_thread::sleep_for(std::chrono::seconds(5));
  filled(kMiB);
  EXPECT_LT(idle_bytes(), 2 * kMiB);
}

TEST_F(MemoryPoolTest, TrimmingFreesOnlyIdleBlocks) {
  const std::shared_ptr<void> live = filled(kMiB, 7);
  filled(kMiB);
  filled(100);
  EXPECT_GT(idle_bytes(), kMiB);
  trim_memory();
  EXPECT_EQ(idle_bytes(), 0);
  EXPECT_EQ(static_cast<char*>(live.get())[kMiB - 1], 7);
  const long before = page_faults();
  filled(kMiB);
  EXPECT_GT(page_faults(), before);
}

TEST_F(MemoryPoolTest, LargeBlocksStartAtDifferentPageOffsets) {
  std::vector<std::shared_ptr<void>> blocks(8);
  std::set<std::uintptr_t> offsets = {0};
  for (auto& block : blocks) {
    block = allocate(4 * kMiB);
    EXPECT_TRUE(offsets.insert(address_of(block) % 4096).second);
  }
}

void churn(char fill) {
  std::mt19937 random(fill);
  std::array<std::pair<std::shared_ptr<void>, std::size_t>, 8> held;
  for (int i = 0; i < 3000; ++i) {
    auto& [block, bytes] = held[random() % held.size()];
    const std::string_view content(static_cast<char*>(block.get()), bytes);
    ASSERT_EQ(content.find_first_not_of(fill), content.npos);
    bytes = random() % (1 << random() % 19);
    block = filled(bytes, fill);
    if (i % 500 == 0) trim_memory();
  }
}

TEST_F(MemoryPoolTest, ThreadsNeverShareABlock) {
  const std::array threads = {std::jthread(churn, 1), std::jthread(churn, 2),
                              std::jthread(churn, 3)};
}

TEST_F(MemoryPoolTest, WorksInAChildForkedWhileAnotherThreadAllocates) {
  const std::jthread other([](const std::stop_token& stop) {
    while (!stop.stop_requested()) allocate(100);
  });
  for (int i = 0; i < 20; ++i) EXPECT_TRUE(holds_in_child([] { return filled(100) != nullptr; }));
}

TEST_F(MemoryPoolTest, AnImpossibleSizeIsAnError) {
  for (const std::size_t bytes : {std::size_t{1} << 60, SIZE_MAX}) {
    EXPECT_THAT([&] { allocate(bytes); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(std::to_string(bytes))));
  }
}

TEST_F(MemoryPoolTest, AnEmptyTensorOwnsItsMemory) {
  {
    const Tensor tensor = Tensor::empty(f32, {3, 16});
    EXPECT_EQ(tensor.shape(), (std::vector<std::int64_t>{3, 16}));
    EXPECT_EQ(idle_bytes(), 0);
  }
  EXPECT_EQ(idle_bytes(), std::size_t{3} * 16 * sizeof(float));
  EXPECT_NE(Tensor::empty(f32, {0}).data(), nullptr);
  EXPECT_THROW(Tensor::empty(f32, {-1}), Error);
  EXPECT_THROW(Tensor::empty(f64, {std::int64_t{1} << 61}), Error);
}

}  // namespace
}  // namespace canela::runtime
