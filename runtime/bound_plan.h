#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/arena.h"
#include "runtime/plan.h"

namespace canela::runtime {

/// A plan with every size evaluated, so that a call with these sizes has nothing left to work out.
/// Immutable; each call has its own arena. The plan must outlive it.
class BoundPlan {
 public:
  /// Sees every buffer's address after each step.
  using Observer = std::function<void(std::size_t step, std::span<void* const> buffers)>;

  BoundPlan(const Plan& plan, ir::Bindings bindings);

  const ir::Bindings& bindings() const { return bindings_; }
  std::vector<Tensor> allocate_outputs() const;

  /// The inputs must be those that it was bound for, and the outputs must not overlap them.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, int max_threads,
           const Observer& observer = nullptr) const;

  /// As `run`, for outputs that a user chose: checks them, and allows any overlap with the inputs.
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs, int max_threads,
                const Observer& observer = nullptr) const;

 private:
  struct Task {
    const Launch* launch;
    std::size_t first_argument;   // In `arguments_`.
    std::size_t first_parameter;  // In `parameters_`.
    std::int64_t begin;
    std::int64_t end;
  };
  struct BoundStep {
    std::vector<Task> tasks;
    int useful_threads = 1;
  };

  BoundStep bind(const Step& step);
  void plan_arena();
  void run(const BoundStep& step, std::span<void* const> arguments, std::byte* scratch,
           int threads) const;

  const Plan& plan_;
  ir::Bindings bindings_;
  std::vector<std::vector<std::int64_t>> result_shapes_;
  std::vector<BoundStep> steps_;
  std::vector<std::size_t> arguments_;  // The buffers of every launch, end to end.
  std::vector<std::int64_t> parameters_;
  ArenaLayout arena_;
  std::size_t scratch_bytes_ = 0;
  int useful_threads_ = 1;
};

}  // namespace canela::runtime
