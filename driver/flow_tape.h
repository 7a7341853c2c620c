// The Tape of a program with control flow: those of the pieces that ran, in order.
#pragma once

#include <map>
#include <mutex>

#include "driver/piece.h"
#include "ir/interrupt.h"

namespace canela::driver {

/// Adds tensors of one type. It compiles once for each dtype.
class Adder {
 public:
  Adder(Settings settings, std::shared_ptr<const Backend> backend);
  Tensor add(const Tensor& a, const Tensor& b, Stream stream);

 private:
  Variants& variants_for(DType dtype);

  Settings settings_;
  const std::shared_ptr<const Backend> backend_;
  InterruptibleMutex mutex_;
  std::map<DType, Variants> variants_;
};

/// It numbers the items that depend on a differentiated input, as their `variable`.
class FlowTape final : public Tape {
 public:
  /// The differentiated inputs are the first variables.
  FlowTape(std::shared_ptr<Adder> adder, std::span<const Tensor> inputs,
           std::size_t differentiated);

  /// Notes a step, whose tape has a gradient for each of its `operands` that is a variable.
  void add(std::shared_ptr<const Tape> step, std::span<const Item* const> operands,
           std::span<Item> results);
  /// After the last step, which gave these. `step` is its tape, if it has one.
  void finish(std::span<const Item> outputs, const Tape* step);

  const std::vector<bool>& differentiable_outputs() const override { return differentiable_; }
  const std::vector<std::size_t>& saved_inputs() const override { return saved_inputs_; }
  const std::vector<std::size_t>& saved_outputs() const override { return saved_outputs_; }
  std::vector<std::optional<Tensor>> backward(std::span<const std::optional<Tensor>> cotangents,
                                              Stream stream) const override;

 private:
  using Variables = std::vector<std::optional<std::size_t>>;
  struct Step {
    std::shared_ptr<const Tape> tape;
    std::vector<std::size_t> operands;
    Variables results;
  };

  const std::shared_ptr<Adder> adder_;
  std::vector<const void*> input_data_;
  const std::size_t differentiated_;
  std::size_t variables_;
  std::vector<Step> steps_;
  Variables outputs_;
  std::vector<bool> differentiable_;
  std::vector<std::size_t> saved_inputs_;
  std::vector<std::size_t> saved_outputs_;
};

}  // namespace canela::driver
