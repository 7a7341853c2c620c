#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "decomp/symbolic_values.h"
#include "decomp/vocabulary.h"

namespace canela::decomp {

/// The `arithmetic` key of an op definition.
enum class Arithmetic : std::uint8_t { promoted, floating };

/// Hands one composite op to its rule. The generated dispatcher reads the arguments from here.
class RuleCall {
 public:
  /// The operands belong to `graph`.
  RuleCall(Graph& graph, SymbolicValues& symbolic, ir::Operation operation)
      : graph_(graph), symbolic_(symbolic), operation_(std::move(operation)) {}

  /// Runs the rule, and returns the values in each result slot.
  std::vector<Values> run();

  /// Brings the operands in the first slots to one dtype, with half types widened to float32.
  /// Floating-point results are rounded back.
  void promote(Arithmetic arithmetic, std::size_t slots);

  Graph& graph() const { return graph_; }
  const Values& operands(std::size_t slot) const { return operation_.operands[slot]; }
  Value operand(std::size_t slot) const {
    return operands(slot).empty() ? Value() : operands(slot).front();
  }

  bool has(std::size_t index) const;
  template <class T>
  const T& attribute(std::size_t index) const {
    return std::get<T>(operation_.attributes[index]);
  }

  // Attributes that may have arrived as tensors. An int is then guarded; a Dim stays symbolic.
  Value scalar_at(std::size_t index);
  std::int64_t int_at(std::size_t index);
  Ints ints_at(std::size_t index);
  Dim dim_at(std::size_t index);
  Shape dims_at(std::size_t index);

 private:
  Values dispatch();
  Ints guarded_elements(const Values& tensors, std::size_t index);
  const Values& tensors_of(std::size_t index) const;
  std::string quoted_name(std::size_t index) const;

  Graph& graph_;
  SymbolicValues& symbolic_;
  ir::Operation operation_;
  std::optional<DType> rounded_to_;
};

}  // namespace canela::decomp
