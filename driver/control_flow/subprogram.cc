#include "driver/control_flow/subprogram.h"

#include <algorithm>
#include <ranges>

#include "driver/dispatch/likely_sizes.h"
#include "ir/error.h"
#include "ir/graph_copier.h"
#include "ir/shapes/estimate.h"

namespace canela::driver {
namespace {

bool has_rank_and_dtype(const FlowTensor* item, const ir::Signature::Input& input) {
  return item->tensor.dtype() == input.type.dtype &&
         item->tensor.shape().size() == input.type.shape.size();
}

bool has_type(const FlowTensor* item, const ir::Signature::Input& input) {
  return item->tensor.dtype() == input.type.dtype && admits(input.type.shape, item->tensor.shape());
}

std::vector<Tensor> tensors_of(std::span<const FlowTensor* const> items) {
  std::vector<Tensor> tensors;
  tensors.reserve(items.size());
  for (const FlowTensor* item : items) tensors.push_back(item->tensor);
  return tensors;
}

// A prefix for symbols that no input of the whole program uses.
std::string fresh_stem(const ir::Signature& whole) {
  std::string stem = "value";
  const auto is_taken = [&](const ir::Signature::Input& input) {
    return std::ranges::any_of(input.type.shape,
                               [&](const ir::Dim& size) { return size.str().starts_with(stem); });
  };
  while (std::ranges::any_of(whole.inputs, is_taken)) stem += '_';
  return stem;
}

}  // namespace

FlowTensor flow_tensor_of(Tensor tensor, const ir::Shape& shape) {
  return {std::move(tensor), equal_static_axes(shape, shape)};
}

FlowTensor likely_flow_tensor(const ir::Type& type, const ir::ShapeEnv& shapes) {
  ir::Ints sizes;
  for (const ir::Dim& size : type.shape)
    sizes.push_back(size.as_constant().value_or(ir::likely_size(size, shapes)));
  return flow_tensor_of(Tensor(nullptr, type.dtype, sizes), type.shape);
}

std::optional<std::vector<FlowTensor>> Subprogram::infer_types(
    std::span<const FlowTensor* const> inputs, bool compiles) {
  std::shared_ptr<const ir::Graph> graph;
  std::vector<FlowTensor> outputs;
  ir::Bindings likely;
  try {
    graph = graph_for(inputs, nullptr);
    for (const ir::Value input : graph->inputs()) {
      const std::size_t i = *input.input_position();
      bind_symbols(graph->signature().inputs[i].type.shape, inputs[i]->tensor.shape(), likely);
    }
    auto primitives = decomposed_ahead(*graph, likely);
    if (!primitives) primitives = decomposed_ahead(*graph, likely, /*general_broadcasts=*/true);
    if (!primitives) return std::nullopt;
    for (const ir::Value output : primitives->outputs())
      outputs.push_back(likely_flow_tensor(output.type(), primitives->shapes()));
  } catch (const Unsupported&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;  // It may be in a branch that is never taken.
  }
  if (compiles) variants_for(inputs)->compile_ahead(likely);
  return outputs;
}

std::shared_ptr<const Variants> Subprogram::latest() const {
  const auto typed = typed_.entries();
  return typed.empty() ? nullptr : typed.front()->variants;
}

std::vector<FlowTensor> Subprogram::run(std::span<const FlowTensor* const> inputs, Stream stream) {
  auto [results, variant] = variants_for(inputs)->run_and_tell(tensors_of(inputs), stream);
  std::vector<FlowTensor> items;
  items.reserve(results.size());
  for (Tensor& result : results) {
    items.push_back(
        flow_tensor_of(std::move(result), variant->primitives->outputs()[items.size()].shape()));
  }
  return items;
}

void Subprogram::run_into(std::span<const FlowTensor* const> inputs,
                          std::span<const Tensor> outputs, Stream stream) {
  variants_for(inputs)->run_into(tensors_of(inputs), outputs, stream);
}

Report Subprogram::report() const {
  const auto entries = typed_.entries();
  Report total{.text = "not compiled yet\n"};
  for (const auto& typed : std::views::reverse(entries)) {
    const Report own = typed->variants->report();
    total = {own.kernels, own.text, total.compilations + own.compilations,
             total.compile_ms + own.compile_ms};
  }
  return total;
}

std::shared_ptr<Variants> Subprogram::variants_for(std::span<const FlowTensor* const> inputs) {
  const std::scoped_lock lock(typing_);
  const auto find = [&](auto fits) {
    return typed_.find([&](const Typed& typed) {
      return std::ranges::equal(inputs, typed.graph->signature().inputs, fits);
    });
  };
  if (const auto typed = find(has_type)) return typed->variants;
  const auto narrower = find(has_rank_and_dtype);
  const auto graph = graph_for(inputs, narrower ? narrower->graph.get() : nullptr);
  const auto variants = std::make_shared<Variants>(graph, settings_, backend_);
  typed_.add(std::make_shared<Typed>(Typed{graph, variants}));
  return variants;
}

std::shared_ptr<ir::Graph> Subprogram::graph_for(std::span<const FlowTensor* const> inputs,
                                                 const ir::Graph* narrower) const {
  auto graph = std::make_shared<ir::Graph>();
  for (const ir::Value value : outline_.inputs) {
    const ir::Signature& whole = value.graph().signature();
    if (const auto position = value.input_position()) {
      graph->add_input(whole.inputs[*position].name, whole.inputs[*position].type);
      continue;
    }
    const std::size_t i = graph->inputs().size();
    const std::string name = fresh_stem(whole) + std::to_string(value.id());
    ir::Type type = ir::type_of(inputs[i]->tensor);
    StaticAxes kept = inputs[i]->static_axes;
    if (narrower != nullptr)
      kept &= equal_static_axes(narrower->signature().inputs[i].type.shape, type.shape);
    type.shape = generalized(type.shape, kept, name);
    graph->add_input(name, std::move(type));
  }
  ir::GraphCopier copier(*graph);
  copier.bind(outline_.inputs, graph->inputs());
  copier.copy_nodes({{}, outline_.nodes, {}});
  graph->set_outputs(copier.copies_of(outline_.outputs));
  for (const auto& [input, value] : outline_.writes) {
    const ir::Values copies = copier.copies_of({value.graph().inputs()[input], value});
    graph->add_write({*copies[0].input_position(), copies[1]});
  }
  return graph;
}

}  // namespace canela::driver
