#include "python/tape.h"

#include <nanobind/stl/vector.h>

#include <utility>

#include "python/paddle_api.h"

namespace canela::python {

Tape::Tape(nb::object owner, driver::Compiled& compiled, Placement placement,
           std::optional<std::uint64_t> seed)
    : owner_(std::move(owner)), compiled_(compiled), placement_(placement), seed_(seed) {}

nb::list Tape::record(Tensors inputs, std::span<const std::size_t> written) {
  const std::size_t count = inputs.objects.size();
  if (seed_) inputs.add_seed(*seed_);
  PaddleCall call(inputs, placement_);
  std::vector<Tensor> results = call.run(written, [&](std::span<const Tensor> dense) {
    driver::Recorded recorded = compiled_.record(dense, call.stream());
    tape_ = std::move(recorded.tape);
    return std::move(recorded.results);
  });
  copies_.assign(call.copies().begin(), call.copies().end());
  saved_inputs_ = tape_->saved_inputs();
  std::erase(saved_inputs_, count);

  nb::list outputs;
  for (Tensor& result : results) {
    outputs.append(call.wrap(std::move(result)));
  }
  return outputs;
}

nb::list Tape::backward(const nb::list& cotangents) const {
  Tensors inputs;
  std::vector<std::size_t> positions;
  std::vector<std::optional<Tensor>> given(cotangents.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    const nb::object cotangent = cotangents[i];
    if (cotangent.is_none()) continue;
    inputs.require(cotangent);
    positions.push_back(i);
  }

  std::vector<bool> is_reached;
  PaddleCall call(inputs, placement_);
  std::vector<Tensor> results = call.run({}, [&](std::span<const Tensor> dense) {
    for (std::size_t i = 0; i < dense.size(); ++i) given[positions[i]] = dense[i];
    std::vector<Tensor> reached;
    for (std::optional<Tensor>& gradient : tape_->backward(given, call.stream())) {
      is_reached.push_back(gradient.has_value());
      if (gradient) reached.emplace_back(*std::move(gradient));
    }
    return reached;
  });

  nb::list gradients;
  auto next = results.begin();
  for (const bool has_gradient : is_reached) {
    gradients.append(has_gradient ? call.wrap(std::move(*next++)) : nb::none());
  }
  return gradients;
}

std::vector<std::size_t> Tape::differentiable_outputs() const {
  std::vector<std::size_t> positions;
  for (std::size_t i = 0; i < tape_->differentiable_outputs().size(); ++i) {
    if (tape_->differentiable_outputs()[i]) positions.push_back(i);
  }
  return positions;
}

nb::object Tape::key() {
  // It must not own the tape: Paddle calls a deleter under a lock that freeing a tensor takes too.
  const auto zero = std::make_shared<std::int32_t>(0);
  key_ = zero;
  return PaddleApi::get().wrap(Tensor(zero.get(), i32, {1, 1}, zero), {});
}

void bind_tape(nb::module_& module) {
  nb::class_<Tape>(module, "Tape")
      .def("backward", &Tape::backward)
      .def_prop_ro("differentiable_outputs", &Tape::differentiable_outputs)
      .def_prop_ro("saved_inputs", &Tape::saved_inputs)
      .def_prop_ro("saved_outputs", &Tape::saved_outputs)
      .def("key", &Tape::key)
      .def("has_key", &Tape::has_key);
}

}  // namespace canela::python
