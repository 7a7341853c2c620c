#include "runtime/disk_cache.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>

#include "tests/runtime/child_process.h"

namespace canela::runtime {
namespace {

namespace fs = std::filesystem;

class Cached : public testing::Test {
 protected:
  void TearDown() override { fs::remove_all(folder); }

  std::vector<fs::path> files() const {
    std::vector<fs::path> found;
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.is_regular_file()) found.push_back(entry);
    }
    return found;
  }

  // They all go to one subfolder.
  static Digest key(char number) { return {{0, number}}; }

  const fs::path folder = testing::TempDir() + "caché " + std::to_string(getpid());
  const DiskCache cache{folder, DiskCache::kShards * 3500};
  const std::string code = std::string(1000, 'x');
};

TEST_F(Cached, GivesBackWhatWasWritten) {
  EXPECT_EQ(cache.read(key(1)), std::nullopt);
  cache.write(key(1), code);
  EXPECT_EQ(cache.read(key(1)), code);
  EXPECT_EQ(cache.read(key(2)), std::nullopt);
}

TEST_F(Cached, ADamagedEntryIsAMissUntilItIsWrittenAgain) {
  for (const std::size_t size : {0, 7, 500, 1017}) {
    cache.write(key(1), code);
    ASSERT_EQ(cache.read(key(1)), code);
    fs::resize_file(files().at(0), size);
    EXPECT_EQ(cache.read(key(1)), std::nullopt);
  }
  cache.write(key(1), code);
  std::fstream(files().at(0)).seekp(300) << 'y';
  EXPECT_EQ(cache.read(key(1)), std::nullopt);
}

TEST_F(Cached, AnEntryServesOnlyItsOwnKey) {
  cache.write(key(1), code);
  const fs::path entry = files().at(0);
  fs::rename(entry, entry.parent_path() / key(2).hex());
  EXPECT_EQ(cache.read(key(2)), std::nullopt);
}

TEST_F(Cached, DropsWhatWasReadLongestAgo) {
  for (const char number : {1, 2, 3}) cache.write(key(number), code);
  for (const fs::path& file : files())
    fs::last_write_time(file, fs::last_write_time(file) - std::chrono::hours(1));
  cache.read(key(1));
  cache.read(key(3));
  cache.write(key(4), code);
  cache.write(key(5), std::string(4000, 'x'));
  EXPECT_EQ(files().size(), 3);
  for (const char number : {1, 3, 4}) EXPECT_EQ(cache.read(key(number)), code);
}

TEST_F(Cached, AFolderThatTakesNothingIsOnlyAMiss) {
  EXPECT_TRUE(holds_in_child([&] {
    const rlimit as_if_full{100, 100};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &as_if_full);
    cache.write(key(1), code);
    return !cache.read(key(1));
  }));
  EXPECT_TRUE(files().empty());

  std::ofstream(folder / "file") << "no folder";
  const DiskCache blocked(folder / "file", 1 << 30);
  blocked.write(key(1), code);
  EXPECT_EQ(blocked.read(key(1)), std::nullopt);
}

}  // namespace
}  // namespace canela::runtime
