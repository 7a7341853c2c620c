// The reference that compiled code is compared with. It runs graphs of primitives, and only the
// nodes that the wanted values depend on. Results never share memory with anything else.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace canela::ir {

enum class Precision : std::uint8_t {
  /// Each primitive rounds to its dtype. Sums and products accumulate in float64 first.
  declared,
  /// Every floating-point value is computed, and returned, as float64.
  float64,
};

/// The values of `graph.results()`: the outputs, then what is to be written back. The inputs stay
/// as they are.
std::vector<Tensor> interpret(const Graph& graph, std::span<const Tensor> inputs,
                              Precision precision = Precision::declared);

/// Computes `wanted` from `given`, which must include every input that the computation reaches.
std::vector<Tensor> interpret(const Graph& graph, const Values& wanted, const Bindings& bindings,
                              const std::unordered_map<Value, Tensor>& given,
                              Precision precision = Precision::declared);

}  // namespace canela::ir
