#include "codegen_llvm/generate.h"

#include <fmt/core.h>
#include <llvm/IR/Module.h>

#include <set>

#include "codegen_llvm/contraction_emitter.h"
#include "codegen_llvm/frame.h"
#include "codegen_llvm/library.h"
#include "codegen_llvm/nest_emitter.h"
#include "codegen_llvm/routines/routines.h"
#include "runtime/thread_pool.h"

namespace canela::cpu {
namespace {

using runtime::for_each_in_parallel;

struct Emitted {
  /// Those of the setup come first.
  std::vector<runtime::Step> steps;
  /// One for each distinct launch, and one for each panel kernel that they call.
  std::vector<Module> modules;
  /// The function of each launch, in order.
  std::vector<std::string> functions;
};

struct Draft {
  const Launches::Launch* scheduled;
  std::size_t step;
  std::optional<Module> module = {};
  runtime::Launch launch = {};
  std::string text = {};
};

Emitted emit_steps(const Launches& launches) {
  Emitted emitted;
  std::vector<Draft> drafts;
  for (const auto* steps : {&launches.setup, &launches.steps}) {
    for (const Launches::Step& step : *steps) {
      for (const Launches::Launch& launch : step.launches)
        drafts.push_back({&launch, emitted.steps.size()});
      emitted.steps.push_back({{}, step.kernel});
      if (step.routine != nullptr) emitted.steps.back().launches = {launch_of(*step.routine)};
    }
  }
  for_each_in_parallel(drafts.size(), [&](std::size_t i) {
    Draft& draft = drafts[i];
    Module& module = draft.module.emplace(launches.target);
    const auto emit = [&](const auto& schedule) {
      return emit_launch(launches.program, launches.target, schedule, module);
    };
    draft.launch = std::visit(emit, *draft.scheduled);
    draft.text = module.text();
    if (draft.step < launches.setup.size()) module.compile_quickly();
  });

  std::unordered_map<std::string, std::string> function_with_text;
  std::set<std::string> panel_kernels;
  for (Draft& draft : drafts) {
    runtime::Step& step = emitted.steps[draft.step];
    step.launches.push_back(std::move(draft.launch));
    const std::string owner =
        draft.step < launches.setup.size() ? "setup" : fmt::format("kernel{}", step.kernel);
    const auto [function, is_new] = function_with_text.emplace(
        std::move(draft.text), fmt::format("{}_nest{}", owner, function_with_text.size()));
    emitted.functions.push_back(function->second);
    if (!is_new) continue;
    draft.module->get().getFunction(kNestFunction)->setName(function->second);
    emitted.modules.push_back(*std::move(draft.module));

    const auto* contraction = std::get_if<Contraction>(draft.scheduled);
    if (contraction != nullptr && panel_kernels.insert(contraction->kernel.name()).second) {
      // These take longest to compile, so they start first.
      emit_panel_kernel(contraction->kernel, launches.target,
                        *emitted.modules.emplace(emitted.modules.begin(), launches.target));
    }
  }
  return emitted;
}

template <class Function>
std::vector<std::string> optimize_each_and(std::vector<Module>& modules, const Target& target,
                                           Function finish) {
  std::vector<std::string> results(modules.size());
  for_each_in_parallel(modules.size(), [&](std::size_t i) {
    Module module = std::move(modules[i]);
    optimize(module, target);
    results[i] = finish(module, target);
  });
  return results;
}

}  // namespace

runtime::CpuCode generate(const Launches& launches) {
  Emitted emitted = emit_steps(launches);
  std::vector<runtime::Step>& steps = emitted.steps;
  if (steps.empty()) return {};

  const auto library = std::make_shared<Library>(
      optimize_each_and(emitted.modules, launches.target, compile_object));
  auto name = emitted.functions.begin();
  for (runtime::Step& step : steps) {
    for (runtime::Launch& launch : step.launches) {
      if (launch.function != nullptr) continue;  // A routine.
      launch.function = reinterpret_cast<runtime::NestFunction>(library->function(*name++));
    }
  }
  const auto setup_end = steps.begin() + std::ssize(launches.setup);
  return {{steps.begin(), setup_end}, {setup_end, steps.end()}, library};
}

std::string listing(const Launches& launches, Listing kind) {
  const Target& target = launches.target;
  Emitted emitted = emit_steps(launches);
  const auto print = [&](Module& module, const Target& /*target*/) {
    return kind == Listing::llvm ? module.text() : assembly(module, target);
  };
  std::string text;
  for (const std::string& part : optimize_each_and(emitted.modules, target, print)) text += part;
  return text;
}

}  // namespace canela::cpu
