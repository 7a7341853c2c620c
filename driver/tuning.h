// Measured tuning for the CPU: times each nest's alternative schedules within the whole program, so
// that each one finds the caches as a call would leave them.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "codegen_llvm/choices.h"
#include "driver/settings.h"

namespace canela::driver {

/// Safe to use from many threads.
class Tuner {
 public:
  /// Gives the same kernels each time, since scheduling changes the program that it is given.
  using MakeKernels = std::function<std::unique_ptr<fusion::KernelProgram>()>;

  Tuner(const Settings& settings, cpu::Target target);

  /// Whether the settings ask for tuning, or their compiled file has winners.
  bool is_wanted() const;
  /// Choices that pick the winners in one scheduling of the kernels. The winners come from the
  /// compiled file, the disk cache or new timings. Without any, these are the default choices.
  cpu::Choices choices_for(const MakeKernels& make_kernels) const;

 private:
  using Alternatives = std::vector<std::vector<cpu::Schedule>>;

  /// A byte for each nest, which is the position of its fastest alternative.
  std::string measure(const MakeKernels& make_kernels, const Alternatives& alternatives) const;

  const cpu::Target target_;
  const CompileOptions options_;
  const runtime::CodeCache cache_;
  /// All the programs that one back end compiles share the time limit.
  mutable std::atomic<double> seconds_left_;
};

}  // namespace canela::driver
