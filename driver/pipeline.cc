// The way a program goes: decompose and infer shapes, simplify, fuse, generate, JIT.
#include "driver/pipeline.h"

#include "codegen_llvm/fusion_policy.h"
#include "codegen_llvm/generate.h"
#include "codegen_llvm/schedule.h"
#include "codegen_llvm/window.h"
#include "decomp/decompose.h"
#include "driver/diagnostics.h"
#include "fusion/fuse.h"
#include "fusion/hoist.h"
#include "ir/error.h"
#include "ir/text.h"
#include "ir/verifier.h"
#include "passes/fold_scales.h"
#include "passes/layout.h"
#include "passes/simplify.h"

namespace canela::driver {
namespace {

std::shared_ptr<ir::Graph> verified(std::shared_ptr<ir::Graph> graph) {
  ir::verify(*graph);
  return graph;
}

// Afterwards equal sizes are one symbol, and every node leads to a result.
std::shared_ptr<ir::Graph> simplified(const ir::Graph& primitives) {
  return verified(passes::assign_layouts(passes::fold_scales(passes::simplify(primitives))));
}

std::unique_ptr<fusion::KernelProgram> fused(const ir::Graph& primitives,
                                             const cpu::Target& target) {
  auto kernels = fusion::fuse(primitives, cpu::FusionPolicy());
  for (fusion::Kernel& kernel : kernels->kernels) {
    cpu::prepare_windows(*kernels, target, kernel);
    cpu::split_reductions(*kernels, target, kernel);
  }
  fusion::gather_preparations(*kernels);
  return kernels;
}

std::shared_ptr<Variant> build(const ir::Graph& program,
                               std::shared_ptr<const ir::Graph> primitives,
                               const cpu::Target& target) {
  const Dump dump;
  dump.stage("ir", [&] { return ir::to_text(program); });
  dump.stage("primitives", [&] { return ir::to_text(*primitives); });
  auto kernels = fused(*primitives, target);
  const cpu::Launches launches = cpu::schedule_launches(*kernels, target);
  dump.stage("kernels", [&] { return fusion::to_text(*kernels); });
  dump.stage("llvm", [&] { return cpu::listing(launches, cpu::Listing::llvm); });
  dump.stage("asm", [&] { return cpu::listing(launches, cpu::Listing::assembly); });
  runtime::Plan plan = cpu::generate(launches);
  return std::make_shared<Variant>(
      Variant{std::move(primitives), std::move(kernels), std::move(plan), {}});
}

}  // namespace

cpu::Target target_of(const CompileOptions& options) {
  if (options.device != "cpu") fail("device: expected 'cpu', got '{}'", options.device);
  if (options.max_threads < 0)
    fail("max_threads: expected at least 0, got {}", options.max_threads);
  return cpu::Target::named(options.cpu_isa);
}

std::vector<std::shared_ptr<const Variant>> compile_variants(const ir::Graph& program,
                                                             const Settings& settings,
                                                             ir::Assumptions assumptions) {
  const cpu::Target target = target_of(settings.options);
  const bool has_example = assumptions.example.has_value();

  // From here on there are only primitives, and every value has a type.
  const auto primitives = verified(decomp::decompose(program, std::move(assumptions)));
  std::vector<std::optional<SymbolicView>> views(program.outputs().size());
  if (settings.allow_views) views = take_views(program, *primitives);

  const auto general = build(program, simplified(*primitives), target);
  general->views = views;
  const ir::Shape short_sizes =
      has_example ? cpu::short_dynamic_sizes(*general->kernels) : ir::Shape();
  if (short_sizes.empty()) return {general};

  for (const ir::Dim& size : short_sizes) primitives->shapes().specialize(size, "a short axis");
  const auto narrow = build(program, simplified(*primitives), target);
  narrow->views = std::move(views);
  return {narrow, general};
}

std::string emit(const Program& program, std::string_view stage, const CompileOptions& options) {
  const cpu::Target target = target_of(options);
  const ir::Graph& graph = *Access::graph(program);
  if (stage == "ir") return ir::to_text(graph);
  const auto primitives = simplified(*verified(decomp::decompose(graph, {})));
  if (stage == "primitives") return ir::to_text(*primitives);
  const auto kernels = fused(*primitives, target);
  const cpu::Launches launches = cpu::schedule_launches(*kernels, target);
  if (stage == "kernels") return fusion::to_text(*kernels);
  if (stage == "llvm") return cpu::listing(launches, cpu::Listing::llvm);
  if (stage == "asm") return cpu::listing(launches, cpu::Listing::assembly);
  fail("stage: expected ir, primitives, kernels, llvm or asm, got '{}'", stage);
}

}  // namespace canela::driver
