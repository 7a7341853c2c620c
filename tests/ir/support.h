// Small tensors and short programs for tests.
#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "canela/error.h"
#include "ir/interpreter/scalar_eval.h"
#include "ir/text/text.h"
#include "ir/verifier.h"

namespace canela::test {

using Numbers = std::vector<double>;

inline Tensor tensor(DType dtype, const ir::Ints& shape, const Numbers& values) {
  Tensor result = ir::make_literal(dtype, shape);
  for (std::int64_t i = 0; i < result.numel(); ++i) ir::store(result, i, values.at(i));
  return result;
}

/// 0, 1, 2, ... in row-major order.
inline Tensor counting(DType dtype, const ir::Ints& shape) {
  Tensor result = ir::make_literal(dtype, shape);
  for (std::int64_t i = 0; i < result.numel(); ++i) ir::store(result, i, i);
  return result;
}

inline Numbers numbers(const Tensor& tensor) {
  Numbers values(tensor.numel());
  for (std::int64_t i = 0; i < tensor.numel(); ++i) values[i] = ir::as_double(ir::load(tensor, i));
  return values;
}

/// Parses and verifies the text that follows the version line.
inline std::shared_ptr<ir::Graph> parse(const std::string& text) {
  auto graph = ir::parse_text("canela 1\n" + text);
  ir::verify(*graph);
  return graph;
}

template <class Action>
std::string error_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace canela::test
