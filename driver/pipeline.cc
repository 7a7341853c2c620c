// The way a program goes: decompose and infer shapes, simplify, fuse, generate, JIT.
#include "driver/pipeline.h"

#include <algorithm>

#include "decomp/decompose.h"
#include "driver/debug/diagnostics.h"
#include "driver/dispatch/backward.h"
#include "ir/error.h"
#include "ir/prim.gen.h"
#include "ir/text/text.h"
#include "ir/verifier.h"
#include "passes/fold_scales.h"
#include "passes/layout/layout.h"
#include "passes/simplify/simplify.h"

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
    if (!buffer.is_in_place) continue;
    const std::size_t input = storage.written_inputs[buffer.position - storage.output_count()];
    storage.buffers.back() = {runtime::Storage::Buffer::Place::input, input, bytes_of(buffer)};
    storage.updated_in_place.push_back(input);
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

std::pair<std::size_t, std::size_t> CompiledPhase::locate(std::size_t step) const {
  for (std::size_t number = 0;; ++number) {
    const fusion::Kernel& kernel = kernels->kernels[number];
    const std::size_t count = kernel.routine ? kernel.routine->steps : kernel.steps().size();
    if (step < count) return {number, step};
    step -= count;
  }
}

int Variant::kernels() const {
  std::size_t count = 0;
  for (const CompiledPhase& phase : phases) count += phase.kernels->kernels.size();
  return static_cast<int>(count);
}

std::shared_ptr<ir::Graph> decomposed_ahead(const ir::Graph& program, const ir::Bindings& likely,
                                            bool general_broadcasts) {
  try {
    return decomp::decompose(program, {.general_broadcasts = general_broadcasts, .likely = likely});
  } catch (const ir::NeedsExample&) {
    return nullptr;
  } catch (const Error&) {
    if (general_broadcasts) throw;
    // Perhaps not all the sizes that are broadcast together can be equal.
    decomposed_ahead(program, likely, /*general_broadcasts=*/true);
    return nullptr;
  }
}

std::vector<std::shared_ptr<const Variant>> compile_variants(
    const ir::Graph& program, const std::shared_ptr<ir::Graph>& primitives,
    const std::shared_ptr<const Backend>& backend, const Settings& settings) {
  ir::verify(*primitives);
  std::optional<decomp::Reach> reach;
  if (!settings.differentiated.empty() || !primitives->variables().empty()) {
    reach = decomp::add_backward(*primitives, settings.differentiated);
  }

  const auto build_variant = [&] {
    std::shared_ptr<ir::Graph> graph = simplified(*primitives);
    std::shared_ptr<const Backward> backward;
    if (reach) {
      passes::Split split = passes::split_joint({*graph, program.inputs().size()});
      graph = split.forward;
      backward = std::make_shared<Backward>(std::move(split), *reach, backend);
    }
    auto variant = build(program, std::move(graph), *backend);
    variant->outputs = std::ssize(program.outputs());
    variant->backward = std::move(backward);
    return variant;
  };
  const auto general = build_variant();
  const ir::Shape short_sizes =
      primitives->shapes().has_example() ? short_sizes_of(*general, *backend) : ir::Shape();
  if (short_sizes.empty()) return {general};

  for (const ir::Dim& size : short_sizes) primitives->shapes().specialize(size, "a short axis");
  return {build_variant(), general};
}

CompiledPhase compile_backward(std::shared_ptr<const ir::Graph> graph, const Backend& backend) {
  const Dump dump;
  dump.stage("primitives", [&] { return ir::to_text(*graph); });
  return compile_phase({std::move(graph)}, backend, dump);
}

}  // namespace canela::driver
