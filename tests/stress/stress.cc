// Many threads, many processes, huge tensors and long runs.
#include <gmock/gmock.h>
#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <random>
#include <span>
#include <thread>

#include "canela/canela.h"
#include "tests/runtime/child_process.h"

namespace canela {
namespace {

namespace fs = std::filesystem;

// Each factor gives other code.
Executable scaled_row_sums(int factor) {
  Builder builder;
  const Value x = builder.input("x", f32, {"rows", "columns"});
  const Value y = builder.input("y", f32, {"rows", "others"});
  return compile(builder.finish({sum(x * factor + y, {1})}));
}

Tensor filled_with_ones(std::int64_t rows, std::int64_t columns) {
  const Tensor tensor = Tensor::empty(f32, {rows, columns});
  std::fill_n(tensor.data<float>(), tensor.numel(), 1);
  return tensor;
}

bool sums_are_right(const Executable& executable, int factor, std::mt19937& random,
                    std::int64_t most = 300) {
  const std::int64_t rows = random() % most;
  const std::int64_t columns = random() % most;
  const Tensor sums = executable.run({filled_with_ones(rows, columns),
                                      filled_with_ones(rows, random() % 2 == 0 ? 1 : columns)})[0];
  const auto expected = static_cast<float>((factor + 1) * columns);
  return std::count(sums.data<float>(), sums.data<float>() + rows, expected) == rows;
}

bool compiles_and_runs(int factor) {
  std::mt19937 random(factor);
  return sums_are_right(scaled_row_sums(factor), factor, random);
}

std::int64_t resident_bytes() {
  trim_memory();
  malloc_trim(0);
  std::int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

TEST(Threads, EightCompileAndRunAtOnce) {
  const Executable shared = scaled_row_sums(2);
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int seed = 0; seed < 8; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int call = 0; call < 500; ++call) {
        EXPECT_TRUE(sums_are_right(shared, 2, random));
        if (call % 100 == 0) EXPECT_TRUE(compiles_and_runs(call + seed % 2));
      }
    });
  }
}

TEST(Processes, AChildThatIsForkedDuringCompilationsCompiles) {
  const std::jthread busy([](const std::stop_token& stop) {
    for (int factor = 0; !stop.stop_requested(); ++factor) EXPECT_TRUE(compiles_and_runs(factor));
  });
  for (int i = 0; i < 100; ++i)
    ASSERT_TRUE(runtime::holds_in_child([] { return compiles_and_runs(7); }));
}

TEST(Processes, EightShareACacheWhileSomeAreKilled) {
  const fs::path folder = testing::TempDir() + "cache " + std::to_string(getpid());
  for (int round = 0; round < 8; ++round) {
    std::array<pid_t, 8> children{};
    for (pid_t& child : children) {
      child = fork();
      if (child != 0) continue;
      setenv("CANELA_CACHE_DIR", folder.c_str(), 1);
      setenv("CANELA_CACHE_MB", "1", 1);
      for (int factor = 0; factor < 20; ++factor) {
        if (!compiles_and_runs(10 * round + factor)) _exit(1);
      }
      _exit(0);
    }
    for (const pid_t child : std::span(children).first(4)) {
      std::this_thread::sleep_for(std::chrono::milliseconds(37));
      kill(child, SIGKILL);
    }
    for (const pid_t child : children) {
      int status = -1;
      waitpid(child, &status, 0);
      EXPECT_THAT(status, testing::AnyOf(0, SIGKILL));
    }
  }
  std::uintmax_t bytes = 0;
  for (const auto& entry : fs::recursive_directory_iterator(folder))
    bytes += entry.is_regular_file() ? entry.file_size() : 0;
  EXPECT_THAT(bytes, testing::AllOf(testing::Gt(0), testing::Le(1 << 20)));
  fs::remove_all(folder);
}

TEST(Memory, ATensorMayHaveMoreThanTwoBillionElements) {
  constexpr std::int64_t kSide = 46'400;
  Builder builder;
  const Value x = builder.input("x", u8, {"n", "n"});
  const Executable executable = compile(builder.finish(
      {transpose(x, {1, 0}) + 1, sum(x, {}, false, i64), argmax(reshape(x, {-1}), 0)}));
  const Tensor input = Tensor::empty(u8, {kSide, kSide});
  std::fill_n(input.data<std::uint8_t>(), input.numel(), 1);
  const std::int64_t marked = (kSide - 1) * kSide + 5;
  input.data<std::uint8_t>()[marked] = 9;
  const std::vector<Tensor> results = executable.run({input});
  const auto* turned = results[0].data<std::uint8_t>();
  EXPECT_EQ(turned[5 * kSide + kSide - 1], 10);
  EXPECT_EQ(std::count(turned, turned + input.numel(), 2), input.numel() - 1);
  EXPECT_EQ(*results[1].data<std::int64_t>(), input.numel() + 8);
  EXPECT_EQ(*results[2].data<std::int64_t>(), marked);
}

TEST(Memory, AFailedAllocationIsAnErrorAndTheNextCallWorks) {
  Builder builder;
  const Value column = builder.input("column", f32, {"n", 1});
  const Executable outer = compile(builder.finish({column * transpose(column, {1, 0})}));
  EXPECT_TRUE(runtime::holds_in_child([&] {
    const rlimit limit{std::uint64_t{16} << 30, RLIM_INFINITY};
    setrlimit(RLIMIT_AS, &limit);
    try {
      outer.run({filled_with_ones(100'000, 1)});
      return false;
    } catch (const Error& error) {
      return std::string_view(error.what()).find("out of memory") != std::string_view::npos &&
             outer.run({filled_with_ones(3, 1)})[0].data<float>()[8] == 1;
    }
  }));
}

TEST(Memory, StaysFlatOverCallsOfEverChangingSizes) {
  const Executable executable = scaled_row_sums(3);
  std::mt19937 random(3);  // NOLINT(*-msc*): the same sizes in every run
  std::int64_t before = 0;
  for (int call = 0; call < 101'000; ++call) {
    if (call == 1'000) before = resident_bytes();
    ASSERT_TRUE(sums_are_right(executable, 3, random));
  }
  EXPECT_LT(resident_bytes() - before, 1 << 20);
}

TEST(Memory, StaysFlatOverCompilationsThatAreDropped) {
  std::int64_t before = 0;
  for (int factor = 0; factor < 1'050; ++factor) {
    if (factor == 50) before = resident_bytes();
    ASSERT_TRUE(compiles_and_runs(factor));
  }
  EXPECT_LT(resident_bytes() - before, 1 << 20);
}

}  // namespace
}  // namespace canela
