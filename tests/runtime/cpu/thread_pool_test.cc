#include "runtime/cpu/thread_pool.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <pthread.h>
#include <xmmintrin.h>

#include <atomic>
#include <cstdlib>
#include <fstream>
#include <latch>
#include <thread>

#include "canela/error.h"
#include "canela/resources.h"
#include "runtime/cpu/thread_count.h"
#include "tests/runtime/child_process.h"

namespace canela::runtime {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

class ThreadPoolTest : public testing::Test {
 protected:
  ThreadPoolTest() { set_num_threads(4); }
};

bool keeps_its_contract(std::int64_t count, int max_workers) {
  std::vector<int> runs(count);
  std::vector<std::atomic<bool>> in_use(max_workers);
  std::atomic<bool> broken = false;
  parallel_for(count, max_workers, [&](std::int64_t index, int worker) {
    if (worker >= max_workers || in_use[worker].exchange(true)) {
      broken = true;
      return;
    }
    ++runs[index];
    in_use[worker] = false;
  });
  return !broken && std::ranges::count(runs, 1) == count;
}

/// Returns only if `count` threads are in `task` at once.
template <class Function>
void on_each_worker(int count, Function task) {
  std::latch all_here(count);
  parallel_for(count, count, [&](std::int64_t index, int worker) {
    all_here.arrive_and_wait();
    task(index, worker);
  });
}

TEST_F(ThreadPoolTest, RunsEachIndexOnce) {
  for (int i = 0; i < 20000; ++i) ASSERT_TRUE(keeps_its_contract(i % 37, 1 + i % 5)) << i;
}

TEST_F(ThreadPoolTest, RunsMoreIndicesThanItHasTickets) {
  EXPECT_TRUE(keeps_its_contract((1 << 20) + 3, 2));
}

TEST_F(ThreadPoolTest, SleepingWorkersWakeAndTakeTheirOwnShare) {
  set_num_threads(8);
  for (int i = 0; i < 3; ++i) {
    on_each_worker(8, [](std::int64_t index, int worker) { EXPECT_EQ(index, worker); });
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

TEST_F(ThreadPoolTest, AWorkerLateFromOneCallTakesItsOwnShareOfTheNext) {
  set_num_threads(8);
  for (int i = 0; i < 2000; ++i) {
    ASSERT_TRUE(keeps_its_contract(8, 8));
    on_each_worker(2 + i % 7, [](std::int64_t index, int worker) { EXPECT_EQ(index, worker); });
  }
}

TEST_F(ThreadPoolTest, AStuckWorkersShareIsStolen) {
  // A worker claims a third of its share at most, so these two thirds must be done by the other.
  std::latch others_done(40);
  parallel_for(120, 2, [&](std::int64_t index, int) {
    if (index == 60) others_done.wait();
    if (index >= 80) others_done.count_down();
  });
  EXPECT_TRUE(others_done.try_wait());
}

TEST_F(ThreadPoolTest, ABusyPoolLeavesTheWorkToTheCaller) {
  on_each_worker(2, [](std::int64_t, int) {
    const std::thread::id caller = std::this_thread::get_id();
    parallel_for(10, 4, [&](std::int64_t, int worker) {
      EXPECT_EQ(worker, 0);
      EXPECT_EQ(std::this_thread::get_id(), caller);
    });
  });
}

TEST_F(ThreadPoolTest, CallersAndResizingMayOverlap) {
  std::array<std::jthread, 3> callers;
  for (std::jthread& caller : callers) {
    caller = std::jthread([] {
      for (int i = 0; i < 3000; ++i) {
        set_num_threads(1 + i % 6);
        ASSERT_TRUE(keeps_its_contract(50, 2 + i % 3));
      }
    });
  }
}

TEST_F(ThreadPoolTest, WorkersTakeTheCallersFloatMode) {
  for (const unsigned mode : {_MM_FLUSH_ZERO_OFF, _MM_FLUSH_ZERO_ON, _MM_FLUSH_ZERO_OFF}) {
    _MM_SET_FLUSH_ZERO_MODE(mode);
    on_each_worker(4, [&](std::int64_t, int) { EXPECT_EQ(_MM_GET_FLUSH_ZERO_MODE(), mode); });
  }
}

TEST_F(ThreadPoolTest, AChildForkedDuringACallGetsItsOwnThreads) {
  const std::jthread caller([](const std::stop_token& stop) {
    while (!stop.stop_requested()) keeps_its_contract(100, 4);
  });
  for (int i = 0; i < 10; ++i) {
    EXPECT_TRUE(holds_in_child([] {
      on_each_worker(4, [](std::int64_t, int) {});
      return keeps_its_contract(100, 4);
    }));
  }
}

TEST_F(ThreadPoolTest, WorksWhenNoThreadCanStart) {
  EXPECT_TRUE(holds_in_child([] {
    pthread_attr_t impossible;
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, std::size_t{1} << 50);
    return pthread_setattr_default_np(&impossible) == 0 && keeps_its_contract(100, 4);
  }));
}

TEST(ThreadCountTest, ComesFromTheEnvironment) {
  setenv("CANELA_NUM_THREADS", " 3\r", 1);
  EXPECT_EQ(default_thread_count(), 3);
  for (const char* bad : {"0", "-1", "two", "2x", "2.5", "99999999999"}) {
    setenv("CANELA_NUM_THREADS", bad, 1);
    EXPECT_THAT(default_thread_count, ThrowsMessage<Error>(testing::AllOf(
                                          HasSubstr("CANELA_NUM_THREADS"), HasSubstr(bad))));
  }
  unsetenv("CANELA_NUM_THREADS");
  EXPECT_THAT([] { set_num_threads(0); }, ThrowsMessage<Error>(HasSubstr("but it is 0")));
}

TEST(ThreadCountTest, FollowsAffinity) {
  EXPECT_TRUE(holds_in_child([] {
    unsetenv("CANELA_NUM_THREADS");
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof one, &one) == 0 && default_thread_count() == 1;
  }));
}

TEST(ThreadCountTest, FollowsTheTightestCgroupQuota) {
  const std::filesystem::path root = testing::TempDir() + "cgroups" + std::to_string(getpid());
  const auto write = [&](const std::filesystem::path& path, const char* text) {
    create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  EXPECT_EQ(cgroup_cpu_limit(root), kMaxThreads);

  write("proc/self/cgroup", "0::/pod/job\n");
  write("sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root), kMaxThreads);
  write("sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root), 3);

  write("proc/self/cgroup", "3:cpuset:/pod\n2:cpu,cpuacct:/job\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "500000\n");
  write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_cpu_limit(root), 5);
  remove_all(root);
}

}  // namespace
}  // namespace canela::runtime
