#include "passes/partition/extract.h"

#include <string>

#include "ir/graph_copier.h"

namespace canela::passes {
namespace {

using namespace ir;

class Extractor : public GraphCopier {
 public:
  Extractor(Graph& target, Liveness live, const Bindings& bindings)
      : GraphCopier(target, std::move(live)), bindings_(bindings) {}

  void add_input(Value value) {
    const auto position = value.input_position();
    const std::string name = position ? value.graph().signature().inputs[*position].name
                                      : "in" + std::to_string(target().inputs().size());
    bind({value}, {target().add_input(name, copy_type(value.type()))});
  }

 private:
  Dim copy_dim(const Dim& dim) const override { return evaluate(dim, bindings_); }

  const Bindings& bindings_;
};

}  // namespace

std::shared_ptr<Graph> extract(const Graph& graph, const Values& inputs, const Values& outputs,
                               const Bindings& bindings) {
  auto part = std::make_shared<Graph>();
  Extractor extractor(*part, Liveness(graph, outputs, inputs), bindings);
  for (const Value input : inputs) extractor.add_input(input);
  extractor.copy_nodes(graph.body());
  part->set_outputs(extractor.copies_of(outputs));
  return part;
}

}  // namespace canela::passes
