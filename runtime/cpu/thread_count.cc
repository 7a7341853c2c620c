#include "runtime/cpu/thread_count.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <string>
#include <thread>

#include "canela/resources.h"
#include "ir/error.h"

namespace canela {
namespace runtime {
namespace {

int affinity_count() {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
  return std::max(1U, std::thread::hardware_concurrency());
}

// No quota is "max" in version 2 of cgroups and -1 in version 1.
int quota_of(const std::filesystem::path& group) {
  double quota = 0;
  double period = 0;
  std::ifstream(group / "cpu.max") >> quota >> period;
  std::ifstream(group / "cpu.cfs_quota_us") >> quota;
  std::ifstream(group / "cpu.cfs_period_us") >> period;
  if (quota <= 0 || period <= 0) return kMaxThreads;
  return std::min<double>(std::ceil(quota / period), kMaxThreads);
}

}  // namespace

int cgroup_cpu_limit(const std::filesystem::path& root) {
  int limit = kMaxThreads;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (getline(groups, id, ':') && getline(groups, controllers, ':') && getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // Every ancestor's quota binds too, and a container sees its own group at the top.
    std::filesystem::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
    limit = std::min(limit, quota_of(group));
    for (const auto& part : std::filesystem::path(path).relative_path()) {
      limit = std::min(limit, quota_of(group /= part));
    }
  }
  return limit;
}

int default_thread_count() {
  const char* text = std::getenv("CANELA_NUM_THREADS");
  if (text == nullptr || *text == '\0') return std::min(affinity_count(), cgroup_cpu_limit("/"));
  std::istringstream stream(text);
  int count = 0;
  if (char extra = 0; !(stream >> count) || stream >> extra || count < 1 || count > kMaxThreads) {
    fail("CANELA_NUM_THREADS must be a whole number from 1 to {}, but it is '{}'", kMaxThreads,
         text);
  }
  return count;
}

}  // namespace runtime

namespace {
// Zero until it is set or first read.
constinit std::atomic<int> thread_count = 0;
}  // namespace

void set_num_threads(int count) {
  if (count < 1 || count > runtime::kMaxThreads) {
    fail("the number of threads must be from 1 to {}, but it is {}", runtime::kMaxThreads, count);
  }
  thread_count = count;
}

int num_threads() {
  int count = thread_count.load(std::memory_order_relaxed);
  if (count != 0) [[likely]] {
    return count;
  }
  thread_count.compare_exchange_strong(count, runtime::default_thread_count());
  return thread_count;
}

}  // namespace canela
