// The way a program goes: decompose and infer shapes, simplify, fuse, generate, JIT.
#include "driver/pipeline.h"

#include <fmt/format.h>

#include <algorithm>

#include "decomp/decompose.h"
#include "driver/diagnostics.h"
#include "ir/error.h"
#include "ir/prim.gen.h"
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

runtime::Storage::Buffer place(const fusion::Buffer& buffer, std::vector<Tensor>& constants) {
  using Kind = fusion::Buffer::Kind;
  using Place = runtime::Storage::Buffer::Place;
  const ir::Dim bytes = bytes_of(buffer);
  if (buffer.kind == Kind::input) return {Place::input, buffer.position, bytes};
  if (buffer.kind == Kind::result) return {Place::result, buffer.position, bytes};
  if (!buffer.is_known()) return {Place::arena, 0, bytes};
  constants.push_back(buffer.kind == Kind::constant
                          ? ir::prim::ConstantOp{*buffer.value.node()}.data()
                          : Tensor(nullptr, buffer.dtype, {buffer.size.constant_term()}));
  return {Place::constant, constants.size() - 1, bytes};
}

runtime::Storage storage_for(const fusion::KernelProgram& kernels) {
  runtime::Storage storage;
  for (const ir::Value result : kernels.graph->results()) storage.results.push_back(result.type());
  for (const ir::Write& write : kernels.graph->writes()) {
    storage.written_inputs.push_back(write.input);
  }
  for (const fusion::Buffer& buffer : kernels.buffers) {
    storage.buffers.push_back(place(buffer, storage.constants));
  }
  return storage;
}

CompiledPhase compile_phase(passes::Phase part, const Backend& backend, const Dump& dump) {
  CompiledPhase phase{std::move(part), nullptr, nullptr, {}};
  phase.kernels = backend.fuse(*phase.graph);
  const auto code = backend.generate(*phase.kernels);
  dump.stage("kernels", [&] { return fusion::to_text(*phase.kernels); });
  for (const std::string_view stage : backend.stages()) {
    dump.stage(stage, [&] { return code->listing(stage); });
  }
  phase.plan = code->compile(storage_for(*phase.kernels));
  for (std::size_t kernel = 0; kernel < phase.kernels->kernels.size(); ++kernel) {
    phase.libraries.push_back(code->library_of(kernel));
  }
  return phase;
}

std::shared_ptr<Variant> build(const ir::Graph& program,
                               std::shared_ptr<const ir::Graph> primitives,
                               const Backend& backend) {
  const Dump dump;
  dump.stage("ir", [&] { return ir::to_text(program); });
  dump.stage("primitives", [&] { return ir::to_text(*primitives); });
  auto variant = std::make_shared<Variant>();
  variant->primitives = std::move(primitives);
  for (passes::Phase& phase : passes::cut_into_phases(variant->primitives)) {
    variant->phases.push_back(
        compile_phase(std::move(phase), backend, variant->phases.empty() ? dump : Dump()));
  }
  return variant;
}

ir::Shape short_sizes_of(const Variant& variant, const Backend& backend) {
  ir::Shape sizes;
  for (const CompiledPhase& phase : variant.phases) {
    std::ranges::copy_if(
        backend.short_sizes(*phase.kernels), std::back_inserter(sizes),
        [&](const ir::Dim& size) { return variant.primitives->shapes().level_of(size) == 0; });
  }
  return sizes;
}

}  // namespace

int Variant::kernels() const {
  std::size_t count = 0;
  for (const CompiledPhase& phase : phases) count += phase.kernels->kernels.size();
  return static_cast<int>(count);
}

std::vector<std::shared_ptr<const Variant>> compile_variants(const ir::Graph& program,
                                                             const Backend& backend,
                                                             bool allow_views,
                                                             ir::Assumptions assumptions) {
  const bool has_example = assumptions.example.has_value();

  // From here on there are only primitives, and every value has a type.
  const auto primitives = verified(decomp::decompose(program, std::move(assumptions)));
  std::vector<std::optional<SymbolicView>> views(program.outputs().size());
  if (allow_views) views = take_views(program, *primitives);

  const auto general = build(program, simplified(*primitives), backend);
  general->views = views;
  const ir::Shape short_sizes = has_example ? short_sizes_of(*general, backend) : ir::Shape();
  if (short_sizes.empty()) return {general};

  for (const ir::Dim& size : short_sizes) primitives->shapes().specialize(size, "a short axis");
  const auto narrow = build(program, simplified(*primitives), backend);
  narrow->views = std::move(views);
  return {narrow, general};
}

std::string emit(const Program& program, std::string_view stage, const CompileOptions& options) {
  const auto backend = Backend::of(options);
  std::vector<std::string_view> stages = backend->stages();
  stages.insert(stages.begin(), {"ir", "primitives", "kernels"});
  if (std::ranges::count(stages, stage) == 0) {
    fail("stage: expected {} or {} for device '{}', got '{}'",
         fmt::join(stages.begin(), stages.end() - 1, ", "), stages.back(), options.device, stage);
  }
  const ir::Graph& graph = *Access::graph(program);
  if (stage == "ir") return ir::to_text(graph);
  const auto primitives = simplified(*verified(decomp::decompose(graph, {})));
  if (stage == "primitives") return ir::to_text(*primitives);
  std::string text;
  for (const passes::Phase& phase : passes::cut_into_phases(primitives)) {
    const auto kernels = backend->fuse(*phase.graph);
    const auto code = backend->generate(*kernels);
    text += stage == "kernels" ? fusion::to_text(*kernels) : code->listing(stage);
  }
  return text;
}

}  // namespace canela::driver
