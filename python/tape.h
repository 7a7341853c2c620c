#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "driver/compiled.h"
#include "python/paddle_call.h"

namespace canela::python {

/// What a call on Paddle's tensors has saved for its backward pass. The caller must keep the
/// memory of the `saved_inputs` alive and unchanged.
class Tape {
 public:
  /// `owner` holds `compiled` and its constants. A program with random ops takes `seed` last.
  Tape(nb::object owner, driver::Compiled& compiled, Placement placement,
       std::optional<std::uint64_t> seed);

  /// Runs the forward pass, once.
  nb::list record(Tensors inputs, std::span<const std::size_t> written);
  /// Takes a tensor or None for each output, and gives the same for each differentiated input.
  nb::list backward(const nb::list& cotangents) const;

  std::vector<std::size_t> differentiable_outputs() const;
  const std::vector<std::size_t>& saved_inputs() const { return saved_inputs_; }
  const std::vector<std::size_t>& saved_outputs() const { return tape_->saved_outputs(); }

  /// An int32 zero of shape [1, 1], for one of Paddle's ops to save.
  nb::object key();
  /// Whether Paddle still holds it.
  bool has_key() const { return !key_.expired(); }

 private:
  nb::object owner_;
  driver::Compiled& compiled_;
  Placement placement_;
  std::optional<std::uint64_t> seed_;
  std::vector<nb::object> copies_;
  std::shared_ptr<const driver::Tape> tape_;
  std::vector<std::size_t> saved_inputs_;
  std::weak_ptr<void> key_;
};

void bind_tape(nb::module_& module);

}  // namespace canela::python
