#include "ir/verifier.h"

#include <algorithm>
#include <unordered_set>

#include "ir/error.h"
#include "ir/graph_copier.h"
#include "ir/schema.h"

namespace canela::ir {
namespace {

// Checks that values and symbols are defined before they are used.
class ScopeChecker {
 public:
  explicit ScopeChecker(const Graph& graph) : graph_(graph) {}

  void check() {
    check_signature(graph_.signature());
    enter(graph_.body());
    require_visible(graph_.results(), "a result of the program");
    if (observed_ < observations_.size())
      fail("no prim.observe gives the size '{}'", observations_[observed_]);
  }

 private:
  void check_signature(const Signature& signature) {
    for (const Signature::Input& input : signature.inputs) {
      symbols_.insert(input.type.shape.begin(), input.type.shape.end());
    }
    for (const Signature::Element& element : signature.elements) symbols_.insert(element.symbol);
    for (const Signature::Clause& clause : signature.clauses) {
      require_bound({clause.b}, "the signature");
      if (clause.kind == Signature::Clause::Kind::observe) observations_.push_back(clause.a.str());
      if (clause.kind == Signature::Clause::Kind::define ||
          clause.kind == Signature::Clause::Kind::observe)
        symbols_.insert(clause.a);
      require_bound({clause.a}, "the signature");
    }
  }

  void enter(const Region& region) {
    define(region.arguments, "a region argument");
    for (const Node* node : region.nodes) check_node(*node);
  }

  void leave(const Region& region) {
    for (const Value argument : region.arguments) visible_.erase(argument);
    for (const Node* node : region.nodes) {
      for (const Value result : node->all_results()) visible_.erase(result);
    }
  }

  void check_node(const Node& node) {
    const std::string_view name = node.info().name;
    check_schema(node, graph_);
    require_visible(node.all_operands(), fmt::format("{}: an operand", name));
    require_observed(sizes_named_by(node), name);
    for (const Region& region : node.regions) {
      enter(region);
      require_visible(region.yields, fmt::format("{}: a yield", name));
      leave(region);
    }
    if (node.kind == OpKind::prim_observe) observe(std::get<std::string>(node.attributes[0]));
    define(node.all_results(), name);
  }

  void observe(const std::string& symbol) {
    if (observed_ == observations_.size() || observations_[observed_++] != symbol) {
      fail("prim.observe: '{}' is not the next size that the signature observes", symbol);
    }
  }

  void require_observed(const Shape& dims, std::string_view what) const {
    require_bound(dims, what);
    for (const Dim& dim : dims) {
      if (graph_.shapes().level_of(dim) > observed_)
        fail("{}: the size '{}' is used before it is observed", what, dim.str());
    }
  }

  void define(const Values& values, std::string_view what) {
    for (const Value value : values) {
      if (!defined_.insert(value).second) fail("{}: a value is defined twice", what);
      visible_.insert(value);
      if (value.has_type()) require_bound(value.shape(), what);
    }
  }

  void require_visible(const Values& values, std::string_view what) const {
    for (const Value value : values) {
      if (!value || !visible_.contains(value)) fail("{} is not defined where it is used", what);
    }
  }

  void require_bound(const Shape& dims, std::string_view what) const {
    for (const Dim& dim : dims) {
      for_each_atom(dim, [&](const AtomRef& atom) {
        if (atom->is_leaf() && !symbols_.contains(Dim(atom))) {
          fail("{}: no input gives the size '{}'", what, Dim(atom).str());
        }
      });
    }
  }

  const Graph& graph_;
  std::unordered_set<Value> defined_;
  std::unordered_set<Value> visible_;
  std::unordered_set<Dim> symbols_;
  std::vector<std::string> observations_;
  std::size_t observed_ = 0;
};

// Runs the shape rules again, in a scratch graph since they add to its ShapeEnv.
class TypeChecker : public GraphCopier {
 public:
  using GraphCopier::GraphCopier;

 private:
  Dim copy_dim(const Dim& dim) const override { return dim; }

  Values emit(const Node& source, Operation copy) override {
    try {
      Values inferred = GraphCopier::emit(source, std::move(copy));
      const Values stored = source.all_results();
      for (std::size_t i = 0; i < stored.size(); ++i) {
        if (stored[i].has_type() && !known_to_have(inferred.at(i), stored[i].type())) {
          fail("expected a result of {}, got {}", inferred[i].type().str(), stored[i].type().str());
        }
      }
      return inferred;
    } catch (const Error& error) {
      fail("{}: {}", source.info().name, error.what());
    }
  }
};

}  // namespace

bool known_to_have(Value value, const Type& type) {
  const ShapeEnv& shapes = value.graph().shapes();
  const auto same = [&](const Dim& a, const Dim& b) { return shapes.known_equal(a, b); };
  return value.dtype() == type.dtype && std::ranges::equal(value.shape(), type.shape, same);
}

void verify_write(const Graph& graph, const Write& write) {
  if (write.input >= graph.inputs().size()) {
    fail("a write goes to input {}, but there are {}", write.input, graph.inputs().size());
  }
  const auto& [name, type] = graph.signature().inputs[write.input];
  if (std::ranges::count(graph.writes(), write.input, &Write::input) > 1) {
    fail("input '{}' is written twice", name);
  }
  if (write.value.has_type() && !known_to_have(write.value, type)) {
    fail("the write to input '{}': expected {}, got {}", name, type.str(),
         write.value.type().str());
  }
}

void verify(const Graph& graph) {
  ScopeChecker(graph).check();
  for (const Write& write : graph.writes()) verify_write(graph, write);
  Graph scratch(graph.shapes());
  TypeChecker(scratch).copy_graph(graph);
}

}  // namespace canela::ir
