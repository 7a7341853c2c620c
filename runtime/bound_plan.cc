#include "runtime/bound_plan.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <memory_resource>

#include "canela/resources.h"
#include "ir/error.h"
#include "runtime/memory_pool.h"
#include "runtime/thread_pool.h"

namespace canela::runtime {
namespace {

using Place = Plan::Buffer::Place;

// About 3 us. A second thread pays for itself from two such shares on.
constexpr std::int64_t kWorkPerThread = 100'000;
// Enough tasks to even out threads that start late, few enough that claiming them costs nothing.
constexpr std::int64_t kWorkPerTask = kWorkPerThread / 2;
constexpr std::int64_t kMaxTasksPerLaunch = 256;

bool overlap(const Tensor& a, const Tensor& b) {
  const auto start = [](const Tensor& tensor) {
    return reinterpret_cast<std::uintptr_t>(tensor.data());
  };
  return std::max(start(a), start(b)) < std::min(start(a) + a.nbytes(), start(b) + b.nbytes());
}

void copy(const Tensor& to, const void* from) {
  if (to.numel() > 0) std::memcpy(to.data(), from, to.nbytes());
}

}  // namespace

BoundPlan::BoundPlan(const Plan& plan, ir::Bindings bindings)
    : plan_(plan), bindings_(std::move(bindings)) {
  for (const ir::Type& type : plan.results)
    result_shapes_.push_back(evaluate(type.shape, bindings_));
  for (const Step& step : plan.steps) steps_.push_back(bind(step));
  plan_arena();
}

BoundPlan::BoundStep BoundPlan::bind(const Step& step) {
  BoundStep bound;
  std::int64_t total_work = 0;
  for (const Launch& launch : step.launches) {
    const std::int64_t items = evaluate(launch.items, bindings_);
    if (items <= 0) continue;
    const std::int64_t work = evaluate(launch.work, bindings_);
    total_work += std::min(work, kWorkPerThread * kMaxTasksPerLaunch);
    const std::int64_t count =
        std::clamp<std::int64_t>(work / kWorkPerTask, 1, std::min(items, kMaxTasksPerLaunch));
    const auto start = [&](std::int64_t i) {
      return items / count * i + items % count * i / count;
    };
    for (std::int64_t i = 0; i < count; ++i) {
      bound.tasks.push_back(
          {&launch, arguments_.size(), parameters_.size(), start(i), start(i + 1)});
    }
    std::ranges::copy(launch.buffers, std::back_inserter(arguments_));
    std::ranges::copy(evaluate(launch.parameters, bindings_), std::back_inserter(parameters_));
    scratch_bytes_ =
        std::max(scratch_bytes_, round_up_to_alignment(evaluate(launch.scratch_bytes, bindings_)));
  }
  bound.useful_threads = static_cast<int>(
      std::min<std::int64_t>(total_work / kWorkPerThread, std::ssize(bound.tasks)));
  useful_threads_ = std::max(useful_threads_, bound.useful_threads);
  return bound;
}

// Values to be written back wait in the arena until the last step is done.
void BoundPlan::plan_arena() {
  std::vector<Lifetime> lifetimes(plan_.buffers.size(), {0, plan_.steps.size(), 0});
  for (std::size_t step = 0; step < plan_.steps.size(); ++step) {
    for (const Launch& launch : plan_.steps[step].launches) {
      for (const std::size_t id : launch.buffers) {
        const Plan::Buffer& buffer = plan_.buffers[id];
        const bool is_written_back =
            buffer.place == Place::result && buffer.position >= plan_.output_count();
        if (buffer.place != Place::arena && !is_written_back) continue;
        lifetimes[id] = {static_cast<std::size_t>(evaluate(buffer.bytes, bindings_)),
                         std::min(lifetimes[id].first, step),
                         is_written_back ? plan_.steps.size() : step};
      }
    }
  }
  arena_ = lay_out_arena(lifetimes);
}

std::vector<Tensor> BoundPlan::allocate_outputs() const {
  std::vector<Tensor> outputs;
  outputs.reserve(plan_.output_count());
  for (std::size_t i = 0; i < plan_.output_count(); ++i) {
    outputs.push_back(Tensor::empty(plan_.results[i].dtype, result_shapes_[i]));
  }
  return outputs;
}

void BoundPlan::run(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                    int max_threads, const Observer& observer) const {
  int threads = useful_threads_ > 1 ? std::min(useful_threads_, num_threads()) : 1;
  if (max_threads > 0) threads = std::min(threads, max_threads);
  const std::size_t bytes = arena_.bytes + scratch_bytes_ * threads;
  const std::shared_ptr<void> memory = bytes > 0 ? allocate(bytes) : nullptr;
  auto* const arena = static_cast<std::byte*>(memory.get());

  std::array<std::byte, 1024> stack;  // NOLINT(*-member-init): spares most calls a malloc
  std::pmr::monotonic_buffer_resource resource(stack.data(), stack.size());
  std::pmr::vector<void*> addresses(plan_.buffers.size() + arguments_.size(), &resource);
  const auto buffers = std::span(addresses).first(plan_.buffers.size());
  const auto arguments = std::span(addresses).last(arguments_.size());
  for (std::size_t id = 0; id < buffers.size(); ++id) {
    const Plan::Buffer& buffer = plan_.buffers[id];
    if (buffer.place == Place::input) {
      buffers[id] = inputs[buffer.position].data();
    } else if (buffer.place == Place::constant) {
      buffers[id] = plan_.constants[buffer.position].data();
    } else if (buffer.place == Place::result && buffer.position < outputs.size()) {
      buffers[id] = outputs[buffer.position].data();
    } else {
      buffers[id] = arena + arena_.offsets[id];
    }
  }
  for (std::size_t i = 0; i < arguments.size(); ++i) arguments[i] = buffers[arguments_[i]];

  for (std::size_t step = 0; step < steps_.size(); ++step) {
    run(steps_[step], arguments, arena + arena_.bytes, threads);
    if (observer) observer(step, buffers);
  }
  for (std::size_t id = 0; !plan_.written_inputs.empty() && id < buffers.size(); ++id) {
    const Plan::Buffer& buffer = plan_.buffers[id];
    if (buffer.place != Place::result || buffer.position < outputs.size()) continue;
    copy(inputs[plan_.written_inputs[buffer.position - outputs.size()]], buffers[id]);
  }
}

void BoundPlan::run(const BoundStep& step, std::span<void* const> arguments, std::byte* scratch,
                    int threads) const {
  std::atomic<const Launch::Failure*> failure = nullptr;
  const auto run_task = [&](std::int64_t index, int worker) {
    const Task& task = step.tasks[index];
    const std::int32_t status = task.launch->function(
        arguments.data() + task.first_argument, parameters_.data() + task.first_parameter,
        task.begin, task.end, scratch + scratch_bytes_ * worker);
    if (status != 0) failure = &task.launch->failures[status - 1];
  };
  threads = std::min(threads, step.useful_threads);
  if (threads > 1) {
    parallel_for(std::ssize(step.tasks), threads, run_task);
  } else {
    for (std::int64_t i = 0; i < std::ssize(step.tasks); ++i) run_task(i, 0);
  }
  if (const Launch::Failure* found = failure) {
    fail(fmt::runtime(found->message), evaluate(found->limit, bindings_));
  }
}

void BoundPlan::run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                         int max_threads, const Observer& observer) const {
  if (outputs.size() != plan_.output_count()) {
    fail("expected {} outputs, got {}", plan_.output_count(), outputs.size());
  }
  bool overlaps_input = false;
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    if (output.dtype() != plan_.results[i].dtype || output.shape() != result_shapes_[i]) {
      const ir::Type expected{plan_.results[i].dtype,
                              {result_shapes_[i].begin(), result_shapes_[i].end()}};
      fail("output {}: expected {}, got {}", i, expected.str(), ir::type_of(output).str());
    }
    if (output.data() == nullptr && output.numel() > 0) fail("output {} has no data", i);
    for (std::size_t j = 0; j < i; ++j) {
      if (overlap(output, outputs[j])) fail("outputs {} and {} overlap", j, i);
    }
    for (const Tensor& input : inputs) overlaps_input |= overlap(output, input);
  }
  if (!overlaps_input) return run(inputs, outputs, max_threads, observer);

  const std::vector<Tensor> staged = allocate_outputs();
  run(inputs, staged, max_threads, observer);
  for (std::size_t i = 0; i < outputs.size(); ++i) copy(outputs[i], staged[i].data());
}

}  // namespace canela::runtime
