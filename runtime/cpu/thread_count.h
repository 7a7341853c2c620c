#pragma once

#include <filesystem>

namespace canela::runtime {

inline constexpr int kMaxThreads = 1024;

/// CANELA_NUM_THREADS, or else the CPUs that affinity and the cgroup quota allow.
int default_thread_count();

/// The CPUs that the tightest cgroup quota on this process is worth, rounded up, or kMaxThreads.
/// `root` holds `proc` and `sys`.
int cgroup_cpu_limit(const std::filesystem::path& root);

}  // namespace canela::runtime
