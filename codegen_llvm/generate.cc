#include "codegen_llvm/generate.h"

#include <fmt/core.h>
#include <llvm/IR/Module.h>

#include <set>

#include "codegen_llvm/contraction_emitter.h"
#include "codegen_llvm/frame.h"
#include "codegen_llvm/library.h"
#include "codegen_llvm/nest_emitter.h"
#include "ir/prim.gen.h"
#include "runtime/bound_plan.h"
#include "runtime/thread_pool.h"

namespace canela::cpu {
namespace {

using runtime::for_each_in_parallel;
using runtime::Plan;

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

Plan::Buffer place(const fusion::Buffer& buffer, std::vector<Tensor>& constants) {
  using Kind = fusion::Buffer::Kind;
  using Place = Plan::Buffer::Place;
  const ir::Dim bytes = bytes_of(buffer);
  if (buffer.kind == Kind::input) return {Place::input, buffer.position, bytes};
  if (buffer.kind == Kind::result) return {Place::result, buffer.position, bytes};
  if (!buffer.is_known()) return {Place::arena, 0, bytes};
  constants.push_back(buffer.kind == Kind::constant
                          ? ir::prim::ConstantOp{*buffer.value.node()}.data()
                          : Tensor::empty(buffer.dtype, {buffer.size.constant_term()}));
  return {Place::constant, constants.size() - 1, bytes};
}

// Runs the first `count` steps, which fill constants and touch nothing else, and drops them.
void run_setup(Plan& plan, std::ptrdiff_t count) {
  if (count == 0) return;
  Plan setup{.signature = {},
             .results = {},
             .written_inputs = {},
             .constants = plan.constants,
             .buffers = plan.buffers,
             .steps = {plan.steps.begin(), plan.steps.begin() + count},
             .code = {}};
  for (Plan::Buffer& buffer : setup.buffers) {
    if (buffer.place != Plan::Buffer::Place::constant) buffer.place = Plan::Buffer::Place::arena;
  }
  runtime::BoundPlan(setup, {}).run({}, {}, 0);
  plan.steps.erase(plan.steps.begin(), plan.steps.begin() + count);

  // What only the setup read is let go.
  std::vector<bool> is_used(plan.buffers.size());
  for (const runtime::Step& step : plan.steps) {
    for (const runtime::Launch& launch : step.launches) {
      for (const std::size_t id : launch.buffers) is_used[id] = true;
    }
  }
  for (std::size_t id = 0; id < plan.buffers.size(); ++id) {
    const Plan::Buffer& buffer = plan.buffers[id];
    if (buffer.place == Plan::Buffer::Place::constant && !is_used[id]) {
      plan.constants[buffer.position] = Tensor(nullptr, u8, {0});
    }
  }
}

}  // namespace

Plan generate(const Launches& launches) {
  const fusion::KernelProgram& program = launches.program;
  const Target& target = launches.target;
  Emitted emitted = emit_steps(launches);
  Plan plan;
  plan.signature = program.graph->signature();
  for (const ir::Value result : program.graph->results()) plan.results.push_back(result.type());
  for (const ir::Write& write : program.graph->writes()) plan.written_inputs.push_back(write.input);
  for (const fusion::Buffer& buffer : program.buffers) {
    plan.buffers.push_back(place(buffer, plan.constants));
  }
  plan.steps = std::move(emitted.steps);
  if (plan.steps.empty()) return plan;

  const auto library =
      std::make_shared<Library>(optimize_each_and(emitted.modules, target, compile_object));
  auto name = emitted.functions.begin();
  for (runtime::Step& step : plan.steps) {
    for (runtime::Launch& launch : step.launches) {
      launch.function = reinterpret_cast<runtime::NestFunction>(library->function(*name++));
    }
  }
  plan.code = library;
  run_setup(plan, std::ssize(launches.setup));
  return plan;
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
