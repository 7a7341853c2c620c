#include "ir/interpreter.h"

#include <utility>

#include "ir/error.h"
#include "ir/liveness.h"
#include "ir/scalar_eval.h"
#include "ir/tensor_eval.h"

namespace canela::ir {
namespace {

using Tensors = std::vector<Tensor>;

bool is_true(const Tensor& condition) { return as_double(load(condition, 0)) != 0; }

class Interpreter {
 public:
  Interpreter(Liveness live, const Bindings& bindings, Precision precision)
      : live_(std::move(live)), bindings_(bindings), precision_(precision) {}

  void provide(Value value, const Tensor& tensor) {
    if (!live_.uses.contains(value)) return;
    const DType dtype = held_as(value.dtype());
    tensors_.emplace(value, tensor.dtype() == dtype ? tensor : copy_as(tensor, dtype));
  }

  Tensors run_body(const Graph& graph, const Values& wanted) {
    for (const Node* node : graph.nodes()) {
      if (!live_.nodes.contains(node)) continue;
      run(*node);
      // Uses inside regions are never counted off, so what they read stays.
      for (const Value operand : node->all_operands()) {
        if (--live_.uses[operand] == 0) tensors_.erase(operand);
      }
    }
    Tensors results = get(wanted);
    for (Tensor& result : results) result = copy_as(result, result.dtype());
    return results;
  }

 private:
  DType held_as(DType dtype) const {
    return precision_ == Precision::float64 && is_float(dtype) ? f64 : dtype;
  }

  Tensors get(const Values& values) const {
    Tensors tensors;
    for (const Value value : values) {
      const auto found = tensors_.find(value);
      if (found == tensors_.end()) internal_error("the interpreter was not given a value it needs");
      tensors.push_back(found->second);
    }
    return tensors;
  }

  void set(const Values& values, const Tensors& tensors) {
    for (std::size_t i = 0; i < values.size(); ++i)
      tensors_.insert_or_assign(values[i], tensors[i]);
  }

  Tensors run(const Region& region, const Tensors& arguments) {
    set(region.arguments, arguments);
    for (const Node* node : region.nodes) {
      if (live_.nodes.contains(node)) run(*node);
    }
    return get(region.yields);
  }

  void run(const Node& node) {
    if (!node.info().is_primitive) {
      fail("the interpreter runs only primitives, got {}", node.info().name);
    }
    Tensors operands = get(node.all_operands());
    if (node.kind == OpKind::prim_branch) {
      set(node.all_results(), run(node.regions[is_true(operands[0]) ? 0 : 1], {}));
    } else if (node.kind == OpKind::prim_loop) {
      // The region yields what the loop takes: a condition, then the carried values.
      const auto carried = [&] { return Tensors(operands.begin() + 1, operands.end()); };
      while (is_true(operands[0])) operands = run(node.regions[0], carried());
      set(node.all_results(), carried());
    } else {
      set({node.result()}, {compute(node, operands)});
    }
  }

  Tensor compute(const Node& node, const Tensors& operands) const {
    try {
      const Type type = node.result().type();
      Tensor result = make_literal(held_as(type.dtype), evaluate(type.shape, bindings_));
      evaluate_into(result, node, operands, bindings_);
      return result;
    } catch (const Error& error) {
      fail("{}: {}", node.origin.op, error.what());
    }
  }

  Liveness live_;
  const Bindings& bindings_;
  Precision precision_;
  std::unordered_map<Value, Tensor> tensors_;
};

}  // namespace

Tensors interpret(const Graph& graph, std::span<const Tensor> inputs, Precision precision) {
  for (const Tensor& input : inputs) {
    if (input.device() != Device::cpu()) fail("the interpreter takes tensors on the CPU alone");
  }
  const auto bindings = graph.signature().bind(inputs);
  if (!bindings) fail("these inputs fail a guard: the program was specialized for other sizes");
  std::unordered_map<Value, Tensor> known;
  for (std::size_t i = 0; i < inputs.size(); ++i) known.emplace(graph.inputs()[i], inputs[i]);
  return interpret(graph, graph.results(), *bindings, known, precision);
}

Tensors interpret(const Graph& graph, const Values& wanted, const Bindings& bindings,
                  const std::unordered_map<Value, Tensor>& known, Precision precision) {
  Values given;
  for (const auto& [value, tensor] : known) given.push_back(value);
  Interpreter interpreter(Liveness(graph, wanted, given), bindings, precision);
  for (const auto& [value, tensor] : known) interpreter.provide(value, tensor);
  return interpreter.run_body(graph, wanted);
}

}  // namespace canela::ir
