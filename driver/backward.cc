#include "driver/backward.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "driver/diagnostics.h"
#include "driver/explain.h"

namespace canela::driver {
namespace {

// One for each set of used outputs, of which a training loop has few.
constexpr std::size_t kMaxBackwardCodes = 16;

}  // namespace

Backward::Backward(passes::Split split, decomp::Reach reach, std::shared_ptr<const Backend> backend)
    : split_(std::move(split)), reach_(std::move(reach)), backend_(std::move(backend)) {
  differentiable_.reserve(reach_.size());
  for (const std::vector<bool>& inputs : reach_) {
    differentiable_.push_back(std::ranges::count(inputs, true) > 0);
  }
  std::ranges::copy_if(split_.saved_outputs, std::back_inserter(shared_outputs_),
                       [&](std::size_t output) { return output < reach_.size(); });
  std::ranges::sort(shared_outputs_);
}

std::shared_ptr<const Backward::Code> Backward::code_for(const std::vector<bool>& given) const {
  const std::scoped_lock lock(mutex_);
  for (const auto& code : codes_) {
    if (code->given == given) return code;
  }
  const auto start = std::chrono::steady_clock::now();
  std::vector<bool> wanted(split_.backward->outputs().size());
  for (std::size_t output = 0; output < given.size(); ++output) {
    for (std::size_t i = 0; given[output] && i < wanted.size(); ++i) {
      if (reach_[output][i]) wanted[i] = true;
    }
  }
  auto graph =
      passes::restrict_backward(*split_.backward, split_.forward->inputs().size(), given, wanted);
  auto code = std::make_shared<const Code>(
      Code{given, std::move(wanted), compile_backward(std::move(graph), *backend_)});
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  compile_ms_ += time.count();
  log_info(fmt::format("compiled the backward pass in {:.1f} ms\n{}", time.count(),
                       explain(code->phase, 0)));
  if (codes_.size() == kMaxBackwardCodes) codes_.erase(codes_.begin());
  codes_.push_back(code);
  return code;
}

void Backward::add_to(Report& report) const {
  const std::scoped_lock lock(mutex_);
  if (codes_.empty()) {
    report.text += "backward: not compiled yet\n";
    return;
  }
  const CompiledPhase& phase = codes_.back()->phase;
  report.text += "backward:\n" + explain(phase, report.kernels);
  report.kernels += static_cast<int>(phase.kernels->kernels.size());
  report.compile_ms += compile_ms_;
}

}  // namespace canela::driver
