#include "driver/dispatch/host_inputs.h"
#include "driver/settings.h"

#include <algorithm>

#include "ir/error.h"
#include "ir/interpreter/scalar_eval.h"
#include "runtime/device.h"

namespace canela::driver {
namespace {}  // namespace

void check_devices(const ir::Graph& program, std::span<const Tensor> inputs, Device device) {
  const auto& declared = program.signature().inputs;
  for (std::size_t i = 0; i < std::min(inputs.size(), declared.size()); ++i) {
    const Tensor& input = inputs[i];
    if (input.device() == device) continue;
    if (input.device() == Device::cpu() && !ir::is_float(input.dtype()) &&
        input.numel() <= kMaxHostElements &&
        std::ranges::count(program.writes(), i, &ir::Write::input) == 0) {
      continue;
    }
    fail("input '{}': wrong device: expected {}, got {}", declared[i].name,
         runtime::name_of(device), runtime::name_of(input.device()));
  }
}

std::int64_t read_integer(const Tensor& tensor, Stream stream) {
  if (tensor.device() != Device::cpu())
    return read_integer(tensor.to(Device::cpu(), stream), stream);
  return std::get<std::int64_t>(ir::convert(ir::load(tensor, 0), i64));
}

std::span<const Tensor> HostInputs::for_signature(const ir::Signature& signature) {
  for (const ir::Signature::Element& element : signature.elements) fetch(element.input);
  return inputs_;
}

std::span<const Tensor> HostInputs::for_example() {
  for (std::size_t i = 0; i < inputs_.size(); ++i) fetch(i);
  return inputs_;
}

// What is missing, or not integers, is left for the signature to reject.
void HostInputs::fetch(std::size_t position) {
  if (position >= inputs_.size()) return;
  const Tensor& input = inputs_[position];
  if (input.device() == Device::cpu() || ir::is_float(input.dtype()) || input.data() == nullptr) {
    return;
  }
  if (fetched_.empty()) fetched_.assign(inputs_.begin(), inputs_.end());
  fetched_[position] = input.to(Device::cpu(), stream_);
  inputs_ = fetched_;
}

}  // namespace canela::driver
