#include "driver/dispatch/call.h"

#include <algorithm>

#include "driver/debug/observers.h"
#include "driver/dispatch/call_tape.h"
#include "driver/dispatch/host_inputs.h"
#include "ir/interpreter/scalar_eval.h"

namespace canela::driver {

namespace {

// The bindings kept for each phase. Data seldom gives the same sizes again, unless they are few.
constexpr std::size_t kMaxBindings = 16;

}  // namespace

runtime::RunOptions run_options(const CompiledPhase& phase, const runtime::BoundPlan& plan,
                                const CallOptions& options) {
  runtime::RunOptions run{options.stream, options.max_threads};
  if (!phase.kernels) return run;  // A stored plan has no kernel IR to observe.
  if (options.profile != nullptr) {
    run.observer = kernel_timer(*options.profile, phase, plan, options.stream);
  } else if (options.watch == Watch::values) {
    run.observer = kernel_check(phase, plan, options.stream);
  } else if (options.watch == Watch::times) {
    run.observer = kernel_logger(phase, plan, options.stream);
  }
  return run;
}

Call::Call(std::shared_ptr<const Variant> variant, std::span<const Tensor> inputs,
           ir::Bindings bindings)
    : variant_(std::move(variant)),
      first_(bind(0, std::move(bindings))),
      later_(kMaxBindings * variant_->phases.size()) {
  for (const Tensor& input : inputs) types_.emplace_back(input.dtype(), input.shape());
  for (const auto& [symbol, input, position] : variant_->signature().elements) {
    if (position >= inputs[input].numel()) continue;
    elements_.push_back({input, position, ir::load(inputs[input], position)});
  }
}

bool Call::fits(std::span<const Tensor> inputs) const {
  const auto same_type = [](const Tensor& input, const auto& type) {
    return input.shape() == type.second && input.dtype() == type.first &&
           (input.data() != nullptr || input.numel() == 0);
  };
  return std::ranges::equal(inputs, types_, same_type) &&
         std::ranges::all_of(elements_, [&](const Element& element) {
           const Tensor& input = inputs[element.input];
           return input.device() == Device::cpu() &&
                  ir::load(input, element.position) == element.value;
         });
}

Call::BoundPhase Call::bind(std::size_t phase, ir::Bindings bindings) const {
  BoundPhase bound{variant_->phases[phase].plan->bind(std::move(bindings))};
  if (phase + 1 < variant_->phases.size()) return bound;
  if (variant_->backward) {
    bound.backward = std::make_shared<BoundBackward>(variant_->backward, bound.plan->bindings());
  }
  return bound;
}

std::shared_ptr<const Call::BoundPhase> Call::bind_next(std::size_t phase, const BoundPhase& before,
                                                        const Observed& observed) const {
  if (auto found = later_.find([&](const BoundPhase& each) { return each.observed == observed; }))
    return found;
  ir::Bindings bindings = before.plan->bindings();
  for (std::size_t i = observed.size() - variant_->phases[phase].observations; i < observed.size();
       ++i) {
    if (!variant_->signature().observe(i + 1, observed[i], bindings)) {
      throw LateGuardFailure({observed.begin(), observed.begin() + i + 1});
    }
  }
  auto bound = std::make_shared<BoundPhase>(bind(phase + 1, std::move(bindings)));
  bound->observed = observed;
  return later_.add(std::move(bound));
}

template <class Finish>
auto Call::run_phases(std::span<const Tensor> inputs, const CallOptions& options,
                      Finish finish) const {
  const std::vector<CompiledPhase>& phases = variant_->phases;
  if (phases.size() == 1) return finish(first_, inputs);

  std::vector<Tensor> arguments(inputs.begin(), inputs.end());
  std::vector<std::optional<Tensor>> handed_on;
  Observed observed;
  std::shared_ptr<const BoundPhase> later;
  for (std::size_t i = 0;; ++i) {
    const CompiledPhase& phase = phases[i];
    const BoundPhase& bound = later ? *later : first_;
    for (const std::size_t position : phase.takes) arguments.push_back(*handed_on[position]);
    if (i + 1 == phases.size()) return finish(bound, arguments);

    const std::vector<Tensor> outputs = bound.plan->allocate_outputs(options.stream);
    bound.plan->run(arguments, outputs, run_options(phase, *bound.plan, options));
    arguments.erase(arguments.begin() + std::ssize(inputs), arguments.end());
    for (const std::size_t position : phase.drops) handed_on[position].reset();
    handed_on.insert(handed_on.end(), outputs.begin(), outputs.end() - phase.observations);
    for (const Tensor& size : std::span(outputs).last(phase.observations)) {
      observed.push_back(read_integer(size, options.stream));
    }
    later = bind_next(i, bound, observed);
  }
}

Recorded Call::run(std::span<const Tensor> inputs, const CallOptions& options) const {
  return run_phases(inputs, options,
                    [&](const BoundPhase& last, std::span<const Tensor> arguments) {
                      std::vector<Tensor> computed = last.plan->allocate_outputs(options.stream);
                      last.plan->run(arguments, computed,
                                     run_options(variant_->phases.back(), *last.plan, options));
                      Recorded recorded;
                      if (last.backward)
                        recorded.tape = last.backward->tape(inputs, computed, options);
                      recorded.results = std::move(computed);
                      if (last.backward) {
                        // The rest are what the backward pass reads.
                        recorded.results.erase(recorded.results.begin() + variant_->outputs,
                                               recorded.results.end());
                      }
                      return recorded;
                    });
}

void Call::run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                    const CallOptions& options) const {
  run_phases(inputs, options, [&](const BoundPhase& last, std::span<const Tensor> arguments) {
    last.plan->run_into(arguments, outputs,
                        run_options(variant_->phases.back(), *last.plan, options));
  });
}

}  // namespace canela::driver
