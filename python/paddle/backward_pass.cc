#include "python/paddle/backward_pass.h"

#include <algorithm>
#include <set>
#include <utility>

#include "canela/error.h"

namespace canela::python {
namespace {

thread_local BackwardPass* innermost_pass = nullptr;

}  // namespace

BackwardPass::BackwardPass(nb::handle targets, bool retains_graph, bool creates_graph)
    : outer_(std::exchange(innermost_pass, this)),
      targets_(targets),
      retains_graph_(retains_graph),
      creates_graph_(creates_graph) {}

BackwardPass::~BackwardPass() { innermost_pass = outer_; }

BackwardPass& BackwardPass::current() {
  if (innermost_pass == nullptr)
    throw Error("a compiled function has gradients only through backward() and paddle.grad");
  return *innermost_pass;
}

bool BackwardPass::is_running() { return innermost_pass != nullptr; }

void BackwardPass::finish_all() {
  std::set<std::shared_ptr<PendingGradients>> runs;
  for (const BackwardPass* pass = innermost_pass; pass != nullptr; pass = pass->outer_) {
    for (const auto& [call, progress] : pass->calls_)
      runs.insert(progress.gradients.begin(), progress.gradients.end());
  }
  runs.erase(nullptr);
  for (const auto& run : runs) run->finish();
}

BackwardPass::Progress& BackwardPass::progress_of(const std::shared_ptr<JoinedCall>& call) {
  const auto [found, is_new] = calls_.try_emplace(call);
  if (is_new) {
    const std::size_t variables = call->variables.size();
    found->second = {std::vector(call->outputs, Output::open),
                     std::vector<nb::object>(call->outputs), Mask(variables),
                     std::vector<std::shared_ptr<PendingGradients>>(variables)};
  }
  return found->second;
}

void BackwardPass::take(const std::shared_ptr<JoinedCall>& call, std::size_t output,
                        nb::handle cotangent) {
  Progress& progress = progress_of(call);
  progress.outputs[output] = Output::delivered;
  progress.cotangents[output] = nb::borrow(cotangent);
}

void BackwardPass::settle(const std::shared_ptr<JoinedCall>& call, std::size_t variable) {
  Progress& progress = progress_of(call);
  for (const std::size_t output : call->variables[variable].outputs) {
    if (progress.outputs[output] == Output::open) progress.outputs[output] = Output::unused;
  }
}

nb::object BackwardPass::give(const std::shared_ptr<JoinedCall>& call, std::size_t variable) {
  Progress& progress = progress_of(call);
  if (!progress.is_computed[variable]) {
    settle(call, variable);
    compute(*call, progress, variable);
    drop_what_is_done(*call, progress);
  }
  const auto pending = std::exchange(progress.gradients[variable], nullptr);
  nb::object gradient = pending ? pending->take(variable) : nb::object();
  if (!gradient.is_valid())
    throw Error("Paddle asks a compiled function for a gradient that no cotangent leads to");
  return gradient;
}

bool BackwardPass::may_ask_for(const JoinedCall::Variable& variable) const {
  if (variable.tensor == nullptr) return false;
  if (targets_.is_none() || !variable.is_leaf) return true;
  for (const nb::handle target : targets_) {
    if (target.ptr() == variable.tensor) return true;
  }
  return false;
}

void BackwardPass::compute(const JoinedCall& call, Progress& progress, std::size_t asked) const {
  const auto is = [&](Output state) {
    return [&, state](std::size_t output) { return progress.outputs[output] == state; };
  };
  Mask wanted(call.variables.size());
  std::vector<nb::object> cotangents(call.outputs);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const JoinedCall::Variable& variable = call.variables[i];
    wanted[i] = !progress.is_computed[i] && (i == asked || may_ask_for(variable)) &&
                std::ranges::none_of(variable.outputs, is(Output::open)) &&
                std::ranges::any_of(variable.outputs, is(Output::delivered));
    if (!wanted[i]) continue;
    for (const std::size_t output : variable.outputs)
      cotangents[output] = progress.cotangents[output];
  }
  const auto gradients = call.recording->backward(cotangents, wanted, creates_graph_);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i]) continue;
    progress.is_computed[i] = true;
    progress.gradients[i] = gradients;
  }
}

// An unused output shares a node with a used one, which Paddle will not run a second time.
void BackwardPass::drop_what_is_done(const JoinedCall& call, Progress& progress) const {
  if (!targets_.is_none()) return;
  Mask is_needed(call.outputs);
  for (std::size_t i = 0; i < call.variables.size(); ++i) {
    if (progress.is_computed[i] || call.variables[i].tensor == nullptr) continue;
    for (const std::size_t output : call.variables[i].outputs)
      is_needed[output] = progress.outputs[output] != Output::unused;
  }
  for (std::size_t output = 0; output < call.outputs; ++output) {
    if (!is_needed[output]) progress.cotangents[output].reset();
  }
  if (!retains_graph_) call.recording->keep_only(is_needed);
}

}  // namespace canela::python
