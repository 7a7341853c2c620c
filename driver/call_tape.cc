#include "driver/call_tape.h"

#include <algorithm>

#include "ir/error.h"
#include "runtime/device.h"

namespace canela::driver {

class BoundBackward::CallTape final : public Tape {
 public:
  CallTape(std::shared_ptr<const BoundBackward> bound, std::vector<Tensor> saved,
           CallOptions options)
      : bound_(std::move(bound)), saved_(std::move(saved)), options_(std::move(options)) {}

  const std::vector<bool>& differentiable_outputs() const override {
    return pass().differentiable_outputs();
  }
  const std::vector<std::size_t>& saved_inputs() const override {
    return pass().split().saved_inputs;
  }
  const std::vector<std::size_t>& saved_outputs() const override { return pass().shared_outputs(); }

  std::vector<std::optional<Tensor>> backward(std::span<const std::optional<Tensor>> cotangents,
                                              Stream stream) const override {
    const passes::Split& split = pass().split();
    std::vector<std::optional<Tensor>> gradients(split.backward->outputs().size());
    const std::vector<bool> given = checked(cotangents);
    if (std::ranges::count(given, true) == 0) return gradients;

    const Tensor unread(nullptr, f32, {0}, nullptr, pass().device());
    std::vector<Tensor> arguments(split.forward->inputs().size(), unread);
    auto next_saved = saved_.begin();
    for (const std::size_t input : split.saved_inputs) arguments[input] = *next_saved++;
    for (const auto& cotangent : cotangents) arguments.push_back(cotangent.value_or(unread));
    arguments.insert(arguments.end(), next_saved, saved_.end());

    const std::shared_ptr<const Ready> ready = bound_->ready_for(given);
    CallOptions options = options_;
    options.stream = stream;
    std::vector<Tensor> computed = ready->plan->allocate_outputs(stream);
    ready->plan->run(arguments, computed, run_options(ready->code->phase, *ready->plan, options));
    auto next = computed.begin();
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      if (ready->code->wanted[i]) gradients[i] = std::move(*next++);
    }
    return gradients;
  }

 private:
  const Backward& pass() const { return *bound_->backward_; }

  // Which of them count.
  std::vector<bool> checked(std::span<const std::optional<Tensor>> cotangents) const {
    std::vector<bool> given = differentiable_outputs();
    if (cotangents.size() != given.size()) {
      fail("expected a cotangent, or none, for each of {} outputs, got {}", given.size(),
           cotangents.size());
    }
    for (std::size_t i = 0; i < given.size(); ++i) {
      const std::optional<Tensor>& cotangent = cotangents[i];
      if (!cotangent) given[i] = false;
      if (!cotangent || !given[i]) continue;
      const auto& [dtype, shape] = bound_->output_types_[i];
      if (cotangent->dtype() != dtype || cotangent->shape() != shape) {
        fail("the cotangent of output {}: expected {}, got {}", i,
             ir::Type{dtype, {shape.begin(), shape.end()}}.str(), ir::type_of(*cotangent).str());
      }
      if (cotangent->device() != pass().device()) {
        fail("the cotangent of output {}: wrong device: expected {}, got {}", i,
             runtime::name_of(pass().device()), runtime::name_of(cotangent->device()));
      }
      if (cotangent->data() == nullptr && cotangent->numel() > 0) {
        fail("the cotangent of output {} has no data", i);
      }
    }
    return given;
  }

  const std::shared_ptr<const BoundBackward> bound_;
  const std::vector<Tensor> saved_;  // The inputs, then the outputs.
  const CallOptions options_;
};

BoundBackward::BoundBackward(std::shared_ptr<const Backward> backward, ir::Bindings bindings)
    : backward_(std::move(backward)), bindings_(std::move(bindings)) {
  const std::span<const ir::Value> outputs = backward_->split().forward->outputs();
  for (const ir::Value output : outputs.first(backward_->differentiable_outputs().size())) {
    output_types_.emplace_back(output.dtype(), evaluate(output.shape(), bindings_));
  }
}

std::shared_ptr<const Tape> BoundBackward::tape(std::span<const Tensor> inputs,
                                                std::span<const Tensor> outputs,
                                                const CallOptions& options) const {
  const passes::Split& split = backward_->split();
  std::vector<Tensor> saved;
  saved.reserve(split.saved_inputs.size() + split.saved_outputs.size());
  for (const std::size_t input : split.saved_inputs) saved.push_back(inputs[input]);
  for (const std::size_t output : split.saved_outputs) saved.push_back(outputs[output]);
  return std::make_shared<CallTape>(shared_from_this(), std::move(saved), options);
}

std::shared_ptr<const BoundBackward::Ready> BoundBackward::ready_for(
    const std::vector<bool>& given) const {
  const std::scoped_lock lock(mutex_);
  if (!latest_ || latest_->code->given != given) {
    auto code = backward_->code_for(given);
    auto plan = code->phase.plan->bind(bindings_);
    latest_ = std::make_shared<const Ready>(Ready{std::move(code), std::move(plan)});
  }
  return latest_;
}

}  // namespace canela::driver
