#include "driver/flow_tape.h"

#include <algorithm>
#include <ranges>

#include "ir/error.h"
#include "ir/prim.gen.h"

namespace canela::driver {

Adder::Adder(Settings settings, std::shared_ptr<const Backend> backend)
    : settings_(std::move(settings)), backend_(std::move(backend)) {
  settings_.differentiated.clear();
}

Variants& Adder::variants_for(DType dtype) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = variants_.find(dtype); found != variants_.end()) return found->second;
  auto graph = std::make_shared<ir::Graph>();
  const ir::Type vector{dtype, {ir::Dim::symbol("n")}};
  const ir::Value a = graph->add_input("a", vector);
  graph->set_outputs({ir::prim::add(a, graph->add_input("b", vector))});
  return variants_.try_emplace(dtype, graph, settings_, backend_).first->second;
}

Tensor Adder::add(const Tensor& a, const Tensor& b, Stream stream) {
  const auto flat = [](const Tensor& x) {
    return Tensor(x.data(), x.dtype(), {x.numel()}, nullptr, x.device());
  };
  Tensor sum = Tensor::empty(a.dtype(), a.shape(), a.device(), stream);
  variants_for(a.dtype()).run_into(std::array{flat(a), flat(b)}, std::array{flat(sum)}, stream);
  return sum;
}

FlowTape::FlowTape(std::shared_ptr<Adder> adder, std::span<const Tensor> inputs,
                   std::size_t differentiated)
    : adder_(std::move(adder)), differentiated_(differentiated), variables_(differentiated) {
  input_data_.reserve(inputs.size());
  for (const Tensor& input : inputs) input_data_.push_back(input.data());
}

void FlowTape::add(std::shared_ptr<const Tape> step, std::span<const Item* const> operands,
                   std::span<Item> results) {
  const std::vector<bool>& differentiable = step->differentiable_outputs();
  if (std::ranges::count(differentiable, true) == 0) return;
  Step& own = steps_.emplace_back(Step{std::move(step), {}, {}});
  for (const Item* operand : operands) {
    if (operand->variable) own.operands.push_back(*operand->variable);
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (differentiable[i]) results[i].variable = variables_++;
    own.results.push_back(results[i].variable);
  }
  for (const std::size_t saved : own.tape->saved_inputs()) {
    for (std::size_t input = 0; input < input_data_.size(); ++input) {
      if (input_data_[input] == operands[saved]->tensor.data() &&
          std::ranges::count(saved_inputs_, input) == 0) {
        saved_inputs_.push_back(input);
      }
    }
  }
}

void FlowTape::finish(std::span<const Item> outputs, const Tape* step) {
  for (const Item& output : outputs) {
    outputs_.push_back(output.variable);
    differentiable_.push_back(output.variable.has_value());
  }
  if (step != nullptr) saved_outputs_ = step->saved_outputs();
  std::ranges::sort(saved_inputs_);
}

std::vector<std::optional<Tensor>> FlowTape::backward(
    std::span<const std::optional<Tensor>> cotangents, Stream stream) const {
  if (cotangents.size() != outputs_.size()) {
    fail("expected a cotangent, or none, for each of {} outputs, got {}", outputs_.size(),
         cotangents.size());
  }
  std::vector<std::optional<Tensor>> sums(variables_);
  for (std::size_t i = 0; i < outputs_.size(); ++i) {
    if (const auto variable = outputs_[i]) sums[*variable] = cotangents[i];
  }
  for (const Step& step : std::views::reverse(steps_)) {
    std::vector<std::optional<Tensor>> given;
    given.reserve(step.results.size());
    for (const auto& variable : step.results) {
      given.push_back(variable ? std::exchange(sums[*variable], std::nullopt) : std::nullopt);
    }
    const auto gradients = step.tape->backward(given, stream);
    for (std::size_t i = 0; i < gradients.size(); ++i) {
      std::optional<Tensor>& sum = sums[step.operands[i]];
      if (const auto& term = gradients[i]) sum = sum ? adder_->add(*sum, *term, stream) : *term;
    }
  }
  sums.resize(differentiated_);
  return sums;
}

}  // namespace canela::driver
