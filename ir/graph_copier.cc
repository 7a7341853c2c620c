#include "ir/graph_copier.h"

#include "ir/error.h"

namespace canela::ir {

void GraphCopier::copy_graph(const Graph& source) {
  bind(source.inputs(), target_.inputs());
  copy_nodes(source.body());
  target_.set_outputs(copies_of(source.outputs()));
  for (const Write& write : source.writes()) {
    target_.add_write({write.input, copies_of({write.value}).front()});
  }
}

void GraphCopier::copy_nodes(const Region& region) {
  for (const Node* node : region.nodes) {
    if (live_ && !live_->nodes.contains(node)) continue;
    Operation copy{node->kind};
    for (const Values& slot : node->operands) copy.operands.push_back(copies_of(slot));
    for (const Attribute& value : node->attributes)
      copy.attributes.push_back(copy_attribute(value));
    for (const Region& inner : node->regions) copy.regions.push_back(copy_region(inner));
    target_.set_origin(node->origin);
    bind(node->all_results(), emit(*node, std::move(copy)));
  }
  target_.set_origin(std::nullopt);
}

void GraphCopier::bind(const Values& sources, const Values& copies) {
  for (std::size_t i = 0; i < sources.size(); ++i) copies_.emplace(sources[i], copies.at(i));
}

Values GraphCopier::copies_of(const Values& sources) const {
  Values copies;
  for (const Value source : sources) {
    const auto found = copies_.find(source);
    if (found == copies_.end()) internal_error("a value is used but was not copied");
    copies.push_back(found->second);
  }
  return copies;
}

Region GraphCopier::copy_region(const Region& region) {
  std::vector<std::optional<Type>> types;
  for (const Value argument : region.arguments) {
    types.push_back(argument.has_type() ? std::optional(copy_type(argument.type())) : std::nullopt);
  }
  return target_.build_region(types, [&](const Values& arguments) {
    bind(region.arguments, arguments);
    copy_nodes(region);
    return copies_of(region.yields);
  });
}

Values GraphCopier::emit(const Node& source, Operation copy) {
  std::vector<std::size_t> counts;
  counts.reserve(source.results.size());
  for (const Values& slot : source.results) counts.push_back(slot.size());
  return target_.add(std::move(copy), std::move(counts)).all_results();
}

Type GraphCopier::copy_type(const Type& type) const { return {type.dtype, copy_shape(type.shape)}; }

Attribute GraphCopier::copy_attribute(const Attribute& attribute) const {
  if (const auto* dim = std::get_if<Dim>(&attribute)) return copy_dim(*dim);
  if (const auto* shape = std::get_if<Shape>(&attribute)) return copy_shape(*shape);
  return attribute;
}

Shape GraphCopier::copy_shape(Shape shape) const {
  for (Dim& dim : shape) dim = copy_dim(dim);
  return shape;
}

}  // namespace canela::ir
