#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "ir/graph.h"

namespace canela::fuzz {

/// A value, and what is known of its elements in every call.
struct Term {
  ir::Value value;
  /// For floats: no magnitude is larger.
  double bound = 0;
  /// How far two right implementations may differ. Zero for integers and for exact arithmetic.
  double error = 0;
  /// For floats: every element is an integer, so that a small sum is exact in any order.
  bool is_whole = false;
};

/// A graph without outputs, and valid calls to it.
struct RandomGraph {
  std::shared_ptr<ir::Graph> graph;
  /// In order of creation.
  std::vector<Term> terms = {};
  std::vector<Term> outputs = {};
  /// The inputs of each call.
  std::vector<std::vector<Tensor>> calls;
  /// Not so for the gradient of a window, whose padding may or may not be multiplied by the NaN.
  bool is_defined_on_nan = true;
};

/// Of primitives.
RandomGraph random_graph(std::uint64_t seed);

}  // namespace canela::fuzz
