#include "driver/call.h"

#include <algorithm>

#include "driver/kernel_check.h"
#include "ir/scalar_eval.h"

namespace canela::driver {

Call::Call(std::shared_ptr<const Variant> variant, std::span<const Tensor> inputs,
           ir::Bindings bindings)
    : variant_(std::move(variant)), plan_(variant_->plan->bind(std::move(bindings))) {
  for (const Tensor& input : inputs) types_.emplace_back(input.dtype(), input.shape());
  for (const auto& [symbol, input, position] : variant_->signature().elements) {
    if (position >= inputs[input].numel()) continue;
    elements_.push_back({input, position, ir::load(inputs[input], position)});
  }
  for (const auto& view : variant_->views) {
    views_.push_back(view ? std::optional(view->bind(plan_->bindings())) : std::nullopt);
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

std::vector<Result> Call::run(std::span<const Tensor> inputs, Stream stream, int max_threads,
                              bool check) const {
  std::vector<Tensor> computed = plan_->allocate_outputs(stream);
  plan_->run(inputs, computed, options(stream, max_threads, check));
  std::vector<Result> results;
  results.reserve(views_.size());
  auto next = computed.begin();
  for (const auto& view : views_) results.push_back(view ? Result(*view) : std::move(*next++));
  return results;
}

void Call::run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Stream stream,
                    int max_threads, bool check) const {
  plan_->run_into(inputs, outputs, options(stream, max_threads, check));
}

runtime::RunOptions Call::options(Stream stream, int max_threads, bool check) const {
  return {stream, max_threads, check ? kernel_check(*variant_, *plan_, stream) : nullptr};
}

}  // namespace canela::driver
