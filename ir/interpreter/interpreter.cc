#include "ir/interpreter/interpreter.h"

#include <utility>

#include "ir/error.h"
#include "ir/interpreter/primitives.h"
#include "ir/interrupt.h"
#include "ir/liveness.h"

namespace canela::ir {
namespace {

using Tensors = std::vector<Tensor>;

class Interpreter {
 public:
  Interpreter(Liveness live, Bindings bindings, Precision precision)
      : live_(std::move(live)), bindings_(std::move(bindings)), precision_(precision) {}

  void provide(Value value, const Tensor& tensor) {
    if (!live_.uses.contains(value)) return;
    const DType dtype = held_as(value.dtype());
    tensors_.emplace(value, tensor.dtype() == dtype ? tensor : copy_as(tensor, dtype));
  }

  Tensors run_body(const Graph& graph, const Values& wanted) {
    for (const Node* node : graph.nodes()) {
      if (!live_.nodes.contains(node)) continue;
      run(graph, *node);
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

  void run(const Graph& graph, const Node& node) {
    if (!node.info().is_primitive) {
      fail("the interpreter runs only primitives, got {}", node.info().name);
    }
    const Tensor result = compute(node, get(node.all_operands()));
    tensors_.insert_or_assign(node.result(), result);
    if (node.kind == OpKind::prim_observe &&
        !graph.signature().observe(++observed_, *result.data<std::int64_t>(), bindings_)) {
      fail("these inputs fail a guard: the program was specialized for other sizes");
    }
  }

  Tensor compute(const Node& node, const Tensors& operands) const {
    check_interrupt();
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
  Bindings bindings_;
  std::size_t observed_ = 0;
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
  std::unordered_map<Value, Tensor> given;
  for (std::size_t i = 0; i < inputs.size(); ++i) given.emplace(graph.inputs()[i], inputs[i]);
  return interpret(graph, graph.results(), *bindings, given, precision);
}

Tensors interpret(const Graph& graph, const Values& wanted, const Bindings& bindings,
                  const std::unordered_map<Value, Tensor>& given, Precision precision) {
  Values leaves;
  for (const auto& [value, tensor] : given) leaves.push_back(value);
  Interpreter interpreter(Liveness(graph, wanted, leaves), bindings, precision);
  for (const auto& [value, tensor] : given) interpreter.provide(value, tensor);
  return interpreter.run_body(graph, wanted);
}

}  // namespace canela::ir
