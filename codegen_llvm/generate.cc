#include "codegen_llvm/generate.h"

#include <fmt/core.h>
#include <llvm/IR/Module.h>

#include <exception>

#include "canela/resources.h"
#include "codegen_llvm/library.h"
#include "codegen_llvm/nest_emitter.h"
#include "ir/prim.gen.h"
#include "runtime/thread_pool.h"

namespace canela::cpu {
namespace {

using runtime::Plan;

struct Emitted {
  std::vector<runtime::Step> steps;
  /// One for each distinct nest.
  std::vector<Module> modules;
  /// The function of each launch, in order.
  std::vector<std::string> functions;
};

Emitted emit_kernels(const fusion::KernelProgram& program, const Target& target) {
  Emitted emitted;
  std::unordered_map<std::string, std::string> function_with_text;
  for (std::size_t kernel = 0; kernel < program.kernels.size(); ++kernel) {
    for (const auto* nests : {&program.kernels[kernel].nests, &program.kernels[kernel].finish}) {
      if (!nests->empty()) emitted.steps.push_back({{}, kernel});
      for (const fusion::Nest& nest : *nests) {
        Module module(target);
        emitted.steps.back().launches.push_back(
            emit_nest(program, target, choose_schedule(program, target, nest), module));
        const auto [function, is_new] = function_with_text.emplace(
            module.text(), fmt::format("kernel{}_nest{}", kernel, emitted.modules.size()));
        emitted.functions.push_back(function->second);
        if (!is_new) continue;
        module.get().getFunction(kNestFunction)->setName(function->second);
        emitted.modules.push_back(std::move(module));
      }
    }
  }
  return emitted;
}

template <class Function>
std::vector<std::string> optimize_each_and(std::vector<Module>& modules, const Target& target,
                                           Function finish) {
  std::vector<std::string> results(modules.size());
  std::vector<std::exception_ptr> errors(modules.size());
  runtime::parallel_for(std::ssize(modules), num_threads(), [&](std::int64_t i, int /*worker*/) {
    try {
      Module module = std::move(modules[i]);
      optimize(module, target);
      results[i] = finish(module, target);
    } catch (...) {
      errors[i] = std::current_exception();
    }
  });
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
  return results;
}

Plan::Buffer place(const fusion::Buffer& buffer, std::vector<Tensor>& constants) {
  using Kind = fusion::Buffer::Kind;
  using Place = Plan::Buffer::Place;
  const ir::Dim bytes = bytes_of(buffer);
  if (buffer.kind == Kind::input) return {Place::input, buffer.position, bytes};
  if (buffer.kind == Kind::result) return {Place::result, buffer.position, bytes};
  if (buffer.kind != Kind::constant) return {Place::arena, 0, bytes};
  constants.push_back(ir::prim::ConstantOp{*buffer.value.node()}.data());
  return {Place::constant, constants.size() - 1, bytes};
}

}  // namespace

Plan generate(const fusion::KernelProgram& program, const Target& target) {
  Emitted emitted = emit_kernels(program, target);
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
  return plan;
}

std::string listing(const fusion::KernelProgram& program, const Target& target, Listing kind) {
  Emitted emitted = emit_kernels(program, target);
  const auto print = [&](Module& module, const Target& /*target*/) {
    return kind == Listing::llvm ? module.text() : assembly(module, target);
  };
  std::string text;
  for (const std::string& part : optimize_each_and(emitted.modules, target, print)) text += part;
  return text;
}

}  // namespace canela::cpu
