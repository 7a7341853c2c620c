#include "driver/dispatch/call_tape.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "runtime/device.h"
#include "runtime/overlap.h"

namespace canela::driver {

class BoundBackward::Running final : public Gradients {
 public:
  Running(std::shared_ptr<const Ready> ready, std::unique_ptr<runtime::LazyRun> run)
      : ready_(std::move(ready)), run_(std::move(run)) {
    std::size_t next = 0;
    outputs_.reserve(ready_->code->wanted.size());
    for (const bool is_wanted : ready_->code->wanted)
      outputs_.push_back(is_wanted ? std::optional(next++) : std::nullopt);
  }

  std::optional<Tensor> take(std::size_t variable) override {
    const auto output = std::exchange(outputs_.at(variable), std::nullopt);
    return output ? std::optional(run_->take(*output)) : std::nullopt;
  }
  void finish() override { run_->finish(); }

 private:
  std::shared_ptr<const Ready> ready_;
  std::unique_ptr<runtime::LazyRun> run_;
  std::vector<std::optional<std::size_t>> outputs_;
};

class BoundBackward::CallTape final : public Tape {
 public:
  /// `saved` has an entry for each input of the backward program.
  CallTape(std::shared_ptr<const BoundBackward> bound, std::vector<std::optional<Tensor>> saved,
           CallOptions options)
      : bound_(std::move(bound)),
        saved_(std::move(saved)),
        options_(std::move(options)),
        is_served_(reach().size(), true) {}

  const std::vector<Mask>& reach() const override { return pass().reach(); }

  std::vector<Tensor> saved() const override {
    std::vector<Tensor> held;
    for (const std::optional<Tensor>& tensor : saved_) {
      if (tensor) held.push_back(*tensor);
    }
    return held;
  }

  std::unique_ptr<Gradients> backward(std::span<const std::optional<Tensor>> cotangents,
                                      const Mask& wanted, Stream stream) const override {
    const passes::Split& split = pass().split();
    if (const std::size_t count = split.backward->outputs().size(); wanted.size() != count)
      fail("expected a flag for each of {} variables, got {}", count, wanted.size());
    const std::shared_ptr<const Ready> ready = bound_->ready_for(checked(cotangents), wanted);

    const Tensor unread(nullptr, f32, {0}, nullptr, pass().device());
    std::vector<Tensor> arguments;
    arguments.reserve(saved_.size());
    for (const std::optional<Tensor>& tensor : saved_) arguments.push_back(tensor.value_or(unread));
    for (std::size_t i = 0; i < cotangents.size(); ++i)
      arguments[split.forward->inputs().size() + i] = cotangents[i].value_or(unread);

    CallOptions options = options_;
    options.stream = stream;
    return std::make_unique<Running>(
        ready, ready->plan->start(std::move(arguments),
                                  run_options(ready->code->phase, *ready->plan, options)));
  }

  std::shared_ptr<const Tape> apart_from(std::span<const std::byte> memory,
                                         Stream stream) const override {
    auto tape = std::make_shared<CallTape>(*this);
    for (std::optional<Tensor>& tensor : tape->saved_) {
      if (tensor && runtime::overlap(memory, runtime::memory_of(*tensor)))
        tensor = tensor->to(tensor->device(), stream);
    }
    return tape;
  }

  std::shared_ptr<const Tape> only_for(const Mask& outputs) const override {
    auto tape = std::make_shared<CallTape>(*this);
    for (std::size_t i = 0; i < is_served_.size(); ++i)
      tape->is_served_[i] = is_served_[i] && outputs.at(i);
    const Mask is_read = pass().inputs_read(tape->is_served_);
    for (std::size_t i = 0; i < is_read.size(); ++i) {
      if (!is_read[i]) tape->saved_[i].reset();
    }
    return tape;
  }

 private:
  const Backward& pass() const { return *bound_->backward_; }

  // Validates the cotangents, and returns which are given and reach a variable.
  Mask checked(std::span<const std::optional<Tensor>> cotangents) const {
    Mask given(reach().size());
    if (cotangents.size() != given.size()) {
      fail("expected a cotangent, or none, for each of {} outputs, got {}", given.size(),
           cotangents.size());
    }
    for (std::size_t i = 0; i < given.size(); ++i) {
      const std::optional<Tensor>& cotangent = cotangents[i];
      if (!cotangent || std::ranges::find(reach()[i], true) == reach()[i].end()) continue;
      if (!is_served_[i]) fail("the tape no longer holds what output {} needs", i);
      given[i] = true;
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

  std::shared_ptr<const BoundBackward> bound_;
  std::vector<std::optional<Tensor>> saved_;
  CallOptions options_;
  Mask is_served_;
};

BoundBackward::BoundBackward(std::shared_ptr<const Backward> backward, ir::Bindings bindings)
    : backward_(std::move(backward)), bindings_(std::move(bindings)) {
  const std::span<const ir::Value> outputs = backward_->split().forward->outputs();
  for (const ir::Value output : outputs.first(backward_->reach().size())) {
    output_types_.emplace_back(output.dtype(), evaluate(output.shape(), bindings_));
  }
}

std::shared_ptr<const Tape> BoundBackward::tape(std::span<const Tensor> inputs,
                                                std::span<const Tensor> outputs,
                                                const CallOptions& options) const {
  const passes::Split& split = backward_->split();
  std::vector<std::optional<Tensor>> saved(split.backward->inputs().size() -
                                           split.saved_outputs.size());
  for (const std::size_t input : split.saved_inputs) saved[input] = inputs[input];
  for (const std::size_t output : split.saved_outputs) saved.emplace_back(outputs[output]);
  return std::make_shared<CallTape>(shared_from_this(), std::move(saved), options);
}

std::shared_ptr<const BoundBackward::Ready> BoundBackward::ready_for(
    const Tape::Mask& given, const Tape::Mask& wanted) const {
  return ready_.find_or_add(
      [&](const Ready& ready) { return ready.given == given && ready.wanted == wanted; },
      [&] {
        const auto code = backward_->code_for(given, wanted);
        return std::make_shared<Ready>(
            Ready{given, wanted, code, code->phase.plan->bind(bindings_)});
      });
}

}  // namespace canela::driver
