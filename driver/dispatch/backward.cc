#include "driver/dispatch/backward.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <ranges>

#include "driver/debug/diagnostics.h"
#include "driver/debug/explain.h"
#include "ir/liveness.h"

namespace canela::driver {

// A training loop needs few versions, but a chain of outputs needs one for each in turn.
std::size_t Backward::max_cached() const { return 16 + (2 * reach_.size()); }

Backward::Mask Backward::reached_from(const Mask& outputs) const {
  Mask reached(split_.backward->outputs().size());
  for (std::size_t output = 0; output < outputs.size(); ++output) {
    for (std::size_t i = 0; outputs[output] && i < reached.size(); ++i) {
      if (reach_[output][i]) reached[i] = true;
    }
  }
  return reached;
}

std::shared_ptr<ir::Graph> Backward::restricted(const Mask& given, const Mask& wanted) const {
  return passes::restrict_backward(*split_.backward, split_.forward->inputs().size(), given,
                                   wanted);
}

std::shared_ptr<const Backward::Code> Backward::code_for(Mask given, const Mask& wanted) const {
  Mask reached = reached_from(given);
  for (std::size_t i = 0; i < reached.size(); ++i) reached[i] = reached[i] && wanted[i];
  for (std::size_t output = 0; output < given.size(); ++output) {
    if (!given[output]) continue;
    given[output] =
        !std::ranges::equal(reach_[output], reached, [](bool a, bool b) { return !(a && b); });
  }
  const std::scoped_lock lock(mutex_);
  const auto serves = [&](const Code& code) {
    return code.given == given && code.wanted == reached;
  };
  if (auto code = codes_.find(serves)) return code;
  const auto start = std::chrono::steady_clock::now();
  auto code = std::make_shared<const Code>(
      Code{given, reached, compile_backward(restricted(given, reached), *backend_)});
  const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
  compile_ms_ += time.count();
  log_info(fmt::format("compiled the backward pass in {:.1f} ms\n{}", time.count(),
                       explain(code->phase, 0)));
  return codes_.add(std::move(code));
}

Backward::Mask Backward::inputs_read(const Mask& outputs) const {
  if (const auto found = inputs_read_.find([&](const auto& each) { return each.first == outputs; }))
    return found->second;
  const auto graph = restricted(outputs, reached_from(outputs));
  const ir::Liveness live(*graph, graph->outputs());
  Mask is_read;
  for (const ir::Value input : graph->inputs()) is_read.push_back(live.uses.contains(input));
  return inputs_read_.add(std::make_shared<std::pair<Mask, Mask>>(outputs, is_read))->second;
}

void Backward::add_to(Report& report) const {
  const std::scoped_lock lock(mutex_);
  const auto codes = codes_.entries();
  if (codes.empty()) report.text += "backward: not compiled yet\n";
  for (const auto& code : std::views::reverse(codes)) {
    report.text += "backward:\n" + explain(code->phase, report.kernels);
    report.kernels += static_cast<int>(code->phase.summaries.size());
  }
  report.compile_ms += compile_ms_;
}

}  // namespace canela::driver
