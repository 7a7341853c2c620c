#include "runtime/plan.h"

#include <algorithm>
#include <numeric>

#include "ir/error.h"
#include "runtime/overlap.h"

namespace canela::runtime {
namespace {

using Place = Storage::Buffer::Place;

class FinishedRun final : public LazyRun {
 public:
  explicit FinishedRun(std::vector<Tensor> outputs) : outputs_(std::move(outputs)) {}
  Tensor take(std::size_t output) override { return std::move(outputs_[output]); }
  void finish() override {}

 private:
  std::vector<Tensor> outputs_;
};

// For each tensor, whether it overlaps another.
std::vector<bool> overlapping(std::span<const Tensor> tensors) {
  const auto start = [&](std::size_t i) { return tensors[i].data<std::byte>(); };
  const auto end = [&](std::size_t i) { return start(i) + tensors[i].nbytes(); };
  std::vector<std::size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, start);
  std::vector<bool> overlaps(tensors.size());
  std::size_t furthest = order.front();
  for (const std::size_t i : std::span(order).subspan(1)) {
    if (overlap(tensors[i], tensors[furthest])) overlaps[i] = overlaps[furthest] = true;
    if (end(i) > end(furthest)) furthest = i;
  }
  return overlaps;
}

// Values to be written back wait in the arena until the last step is done.
std::vector<Lifetime> lifetimes_of(const Storage& storage, const StepBuffers& steps,
                                   const ir::Bindings& bindings) {
  std::vector<Lifetime> lifetimes(storage.buffers.size(), {0, steps.size(), 0});
  for (std::size_t step = 0; step < steps.size(); ++step) {
    for (const std::size_t id : steps[step]) {
      const Storage::Buffer& buffer = storage.buffers[id];
      const bool is_written_back = storage.is_written_back(buffer);
      if (buffer.place != Place::arena && !is_written_back) continue;
      lifetimes[id] = {static_cast<std::size_t>(evaluate(buffer.bytes, bindings)),
                       std::min(lifetimes[id].first, step), is_written_back ? steps.size() : step};
    }
  }
  return lifetimes;
}

}  // namespace

void Failure::raise(const ir::Bindings& bindings) const {
  fail_with_limit(message, evaluate(limit, bindings));
}

BoundPlan::BoundPlan(const Storage& storage, const StepBuffers& steps, ir::Bindings bindings,
                     Device device, std::size_t alignment)
    : storage_(storage),
      bindings_(std::move(bindings)),
      device_(device),
      runtime_(runtime_of(device)),
      arena_(lay_out_arena(lifetimes_of(storage, steps, bindings_), alignment)) {
  for (const ir::Type& type : storage.results) {
    result_shapes_.push_back(evaluate(type.shape, bindings_));
  }
}

std::vector<Tensor> BoundPlan::allocate_outputs(Stream stream) const {
  std::vector<Tensor> outputs;
  outputs.reserve(storage_.output_count());
  for (std::size_t i = 0; i < storage_.output_count(); ++i) {
    outputs.push_back(allocate_output(i, stream));
  }
  return outputs;
}

Tensor BoundPlan::allocate_output(std::size_t output, Stream stream) const {
  return Tensor::empty(storage_.results[output].dtype, result_shapes_[output], device_, stream);
}

std::unique_ptr<LazyRun> BoundPlan::start(std::vector<Tensor> inputs,
                                          const RunOptions& options) const {
  std::vector<Tensor> outputs = allocate_outputs(options.stream);
  run(inputs, outputs, options);
  return std::make_unique<FinishedRun>(std::move(outputs));
}

bool BoundPlan::run_apart(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                          const RunOptions& options) const {
  if (storage_.updated_in_place.empty()) return false;
  const std::vector<bool> is_shared = overlapping(inputs);
  std::vector<std::size_t> shared = storage_.updated_in_place;
  std::erase_if(shared, [&](std::size_t input) { return !is_shared[input]; });
  if (shared.empty()) return false;
  std::vector<Tensor> apart(inputs.begin(), inputs.end());
  for (const std::size_t input : shared) apart[input] = inputs[input].to(device_, options.stream);
  run(apart, outputs, options);
  for (const std::size_t input : shared)
    runtime_.copy(inputs[input].data(), apart[input].data(), apart[input].nbytes(), options.stream);
  return true;
}

void BoundPlan::locate(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                       std::byte* arena, std::span<void*> buffers) const {
  for (std::size_t id = 0; id < buffers.size(); ++id) {
    const Storage::Buffer& buffer = storage_.buffers[id];
    if (buffer.place == Place::input) {
      buffers[id] = inputs[buffer.position].data();
    } else if (buffer.place == Place::constant) {
      buffers[id] = storage_.constants[buffer.position].data();
    } else if (buffer.place == Place::result && buffer.position < outputs.size()) {
      buffers[id] = outputs[buffer.position].data();
    } else {
      buffers[id] = arena + arena_.offsets[id];
    }
  }
}

void BoundPlan::write_back(std::span<const Tensor> inputs, std::span<void* const> buffers,
                           Stream stream) const {
  for (std::size_t id = 0; !storage_.written_inputs.empty() && id < buffers.size(); ++id) {
    const Storage::Buffer& buffer = storage_.buffers[id];
    if (!storage_.is_written_back(buffer)) continue;
    const Tensor& input =
        inputs[storage_.written_inputs[buffer.position - storage_.output_count()]];
    runtime_.copy(input.data(), buffers[id], input.nbytes(), stream);
  }
}

void BoundPlan::check_outputs(std::span<const Tensor> outputs) const {
  if (outputs.size() != storage_.output_count()) {
    fail("expected {} outputs, got {}", storage_.output_count(), outputs.size());
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const Tensor& output = outputs[i];
    if (output.device() != device_) {
      fail("output {}: wrong device: expected {}, got {}", i, name_of(device_),
           name_of(output.device()));
    }
    if (output.dtype() != storage_.results[i].dtype || output.shape() != result_shapes_[i]) {
      const ir::Type expected{storage_.results[i].dtype,
                              {result_shapes_[i].begin(), result_shapes_[i].end()}};
      fail("output {}: expected {}, got {}", i, expected.str(), ir::type_of(output).str());
    }
    if (output.data() == nullptr && output.numel() > 0) fail("output {} has no data", i);
    for (std::size_t j = 0; j < i; ++j) {
      if (overlap(output, outputs[j])) fail("outputs {} and {} overlap", j, i);
    }
  }
}

void BoundPlan::run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                         const RunOptions& options) const {
  check_outputs(outputs);
  const auto overlaps_input = [&](const Tensor& output) {
    return std::ranges::any_of(inputs, [&](const Tensor& input) { return overlap(output, input); });
  };
  if (std::ranges::none_of(outputs, overlaps_input)) return run(inputs, outputs, options);

  std::vector<Tensor> staged;
  for (const Tensor& output : outputs) {
    const std::shared_ptr<void> memory = runtime_.borrow(output.nbytes(), options.stream);
    staged.emplace_back(memory.get(), output.dtype(), output.shape(), memory, device_);
  }
  run(inputs, staged, options);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    runtime_.copy(outputs[i].data(), staged[i].data(), outputs[i].nbytes(), options.stream);
  }
}

}  // namespace canela::runtime
