#include "driver/control_flow/subprogram.h"

#include <algorithm>
#include <ranges>

#include "driver/dispatch/likely_sizes.h"
#include "ir/error.h"
#include "ir/graph_copier.h"
#include "ir/shapes/estimate.h"

namespace canela::driver {
namespace {

// Only changing dtypes and ranks can ask for so many.
constexpr std::size_t kMaxTypings = 64;

bool has_rank_and_dtype(const Item* item, const ir::Signature::Input& input) {
  return item->tensor.dtype() == input.type.dtype &&
         item->tensor.shape().size() == input.type.shape.size();
}

bool has_type(const Item* item, const ir::Signature::Input& input) {
  const auto fits = [](std::int64_t size, const ir::Dim& dim) {
    return dim.as_constant().value_or(size) == size;
  };
  return item->tensor.dtype() == input.type.dtype &&
         std::ranges::equal(item->tensor.shape(), input.type.shape, fits);
}

std::vector<Tensor> tensors_of(std::span<const Item* const> items) {
  std::vector<Tensor> tensors;
  tensors.reserve(items.size());
  for (const Item* item : items) tensors.push_back(item->tensor);
  return tensors;
}

// One that the whole program does not use.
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

Item item_of(Tensor tensor, const ir::Shape& shape) {
  Item item{std::move(tensor), {}};
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    item.static_axes[axis] = shape[axis].as_constant().has_value();
  return item;
}

Item likely_item(const ir::Type& type, const ir::ShapeEnv& shapes) {
  ir::Ints sizes;
  for (const ir::Dim& size : type.shape)
    sizes.push_back(size.as_constant().value_or(ir::likely_size(size, shapes)));
  return item_of(Tensor(nullptr, type.dtype, sizes), type.shape);
}

std::optional<std::vector<Item>> Piece::foresee(std::span<const Item* const> inputs,
                                                bool compiles) {
  std::shared_ptr<const ir::Graph> graph;
  std::vector<Item> outputs;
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
      outputs.push_back(likely_item(output.type(), primitives->shapes()));
  } catch (const Unsupported&) {
    throw;
  } catch (const Error&) {
    return std::nullopt;  // It may be in a branch that is never taken.
  }
  if (compiles) variants_for(inputs)->compile_ahead(likely);
  return outputs;
}

std::shared_ptr<const Variants> Piece::latest() const {
  const std::scoped_lock lock(mutex_);
  return typed_.empty() ? nullptr : typed_.back().variants;
}

std::vector<Item> Piece::run(std::span<const Item* const> inputs, Stream stream) {
  auto [results, variant] = variants_for(inputs)->run_and_tell(tensors_of(inputs), stream);
  std::vector<Item> items;
  items.reserve(results.size());
  for (Tensor& result : results) {
    items.push_back(
        item_of(std::move(result), variant->primitives->outputs()[items.size()].shape()));
  }
  return items;
}

void Piece::run_into(std::span<const Item* const> inputs, std::span<const Tensor> outputs,
                     Stream stream) {
  variants_for(inputs)->run_into(tensors_of(inputs), outputs, stream);
}

Report Piece::report() const {
  const std::scoped_lock lock(mutex_);
  Report total{.text = "not compiled yet\n"};
  for (const Typed& typed : typed_) {
    const Report own = typed.variants->report();
    total = {own.kernels, own.text, total.compilations + own.compilations,
             total.compile_ms + own.compile_ms};
  }
  return total;
}

std::shared_ptr<Variants> Piece::variants_for(std::span<const Item* const> inputs) {
  const std::scoped_lock lock(mutex_);
  const ir::Graph* narrower = nullptr;
  for (const auto& [graph, variants] : std::views::reverse(typed_)) {
    const auto& declared = graph->signature().inputs;
    if (std::ranges::equal(inputs, declared, has_type)) return variants;
    if (narrower == nullptr && std::ranges::equal(inputs, declared, has_rank_and_dtype))
      narrower = graph.get();
  }
  const auto graph = graph_for(inputs, narrower);
  if (typed_.size() == kMaxTypings) typed_.erase(typed_.begin());
  typed_.push_back({graph, std::make_shared<Variants>(graph, settings_, backend_)});
  return typed_.back().variants;
}

std::shared_ptr<ir::Graph> Piece::graph_for(std::span<const Item* const> inputs,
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
    for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
      if (inputs[i]->static_axes[axis] &&
          (narrower == nullptr ||
           narrower->signature().inputs[i].type.shape[axis] == type.shape[axis])) {
        continue;
      }
      type.shape[axis] = ir::Dim::symbol(fmt::format("{}_{}", name, axis));
    }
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
