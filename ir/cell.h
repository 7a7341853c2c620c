// The recurrent cells that prim.recur runs.
#pragma once

#include <cstdint>
#include <string_view>

#include "ir/error.h"

namespace canela::ir {

enum class Cell : std::uint8_t {
  /// The gates are input, forget, candidate and output. The states are hidden and memory.
  lstm,
  /// The gates are reset, update and candidate.
  gru,
  tanh,
  relu,
};

inline Cell cell_named(std::string_view name) {
  if (name == "LSTM") return Cell::lstm;
  if (name == "GRU") return Cell::gru;
  if (name == "RNN_TANH") return Cell::tanh;
  if (name == "RNN_RELU") return Cell::relu;
  fail("expected LSTM, GRU, RNN_TANH or RNN_RELU, got '{}'", name);
}

constexpr std::int64_t gate_count(Cell cell) {
  if (cell == Cell::lstm) return 4;
  return cell == Cell::gru ? 3 : 1;
}

constexpr std::int64_t state_count(Cell cell) { return cell == Cell::lstm ? 2 : 1; }

/// How many gradient vectors of the hidden size `prim.recur_back` gives for each time step.
constexpr std::int64_t slope_count(Cell cell) { return gate_count(cell) > 1 ? 4 : 1; }

}  // namespace canela::ir
