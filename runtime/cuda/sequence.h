#pragma once

#include <map>
#include <variant>

#include "runtime/cuda/code.h"
#include "runtime/cuda/gpu.h"
#include "runtime/cuda/kernel.h"
#include "runtime/cuda/library.h"
#include "runtime/lru_cache.h"
#include "runtime/plan.h"

namespace canela::cuda {

/// Steps whose code is on a GPU.
struct LoadedSteps {
  Gpu& gpu;
  const std::vector<Step>& steps;
  std::span<const std::shared_ptr<CUmod_st>> modules;
  std::size_t buffer_count;
};

/// The choice that each launch takes, for one set of sizes and of misaligned buffers. The GPU's
/// context must be current. Safe to run from many threads.
class Sequence {
 public:
  /// `misaligned` is sorted.
  Sequence(const LoadedSteps& code, const ir::Bindings& sizes, std::vector<std::size_t> misaligned);

  const std::vector<std::size_t>& misaligned() const { return misaligned_; }
  std::size_t scratch_bytes() const { return workspace_bytes_ + (can_fail() ? sizeof(Status) : 0); }

  /// Enqueues every launch. If some can fail, waits for those, and returns one more than the
  /// position of the first failure. Otherwise returns 0.
  std::int32_t run(std::span<void* const> buffers, std::byte* scratch,
                   const runtime::RunOptions& options) const;

 private:
  using Work = std::variant<BoundKernel, std::unique_ptr<BoundCall>>;

  /// What one stream's calls reuse. A graph cannot run beside itself, so streams share none.
  struct Replay {
    explicit Replay(StreamId stream) : stream(stream) {}
    StreamId stream;
    std::mutex mutex;
    bool has_run = false;
    /// Keyed by the position of the graph's first kernel in `work_`.
    std::map<std::size_t, KernelGraph> graphs;
  };

  struct Call {
    Arguments arguments;
    CUdeviceptr workspace;
    Stream stream;
    /// Null to launch kernels one by one.
    Replay* replay = nullptr;
  };

  void add(const LoadedSteps& code, const Launch& launch, const ir::Bindings& sizes, bool aligned);
  void add(const LoadedSteps& code, const Launch& launch, const KernelCall& call,
           const ir::Bindings& sizes);
  bool can_fail() const { return fallible_end_ > 0; }
  void enqueue(std::size_t begin, std::size_t end, const Call& call) const;
  std::int32_t run_observed(const Call& call, std::span<void* const> buffers,
                            const runtime::Observer& observer) const;

  Gpu& gpu_;
  std::vector<std::size_t> misaligned_;
  std::vector<Work> work_;
  /// For each step, where its work ends.
  std::vector<std::size_t> step_ends_;
  /// The position in `work_` after the last launch that can fail.
  std::size_t fallible_end_ = 0;
  bool has_adjacent_kernels_ = false;
  std::size_t workspace_bytes_ = 0;

  /// The buffers' addresses, which a call fills in, and then the kernels' other arguments.
  std::vector<std::uintptr_t> arguments_;
  /// Where `arguments_` holds the address of a status word, in the order of the launches.
  std::vector<std::size_t> status_slots_;

  mutable runtime::LruCache<Replay> replays_{8};
};

}  // namespace canela::cuda
