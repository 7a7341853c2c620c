#include "ir/interpreter/primitives.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/interpreter/scalar_eval.h"

namespace canela::ir {
namespace {

// One time step. `x` and `y` are what the input and the hidden state add to the gates.
void advance_cell(Cell cell, const Floats& x, const Floats& y, Floats& state) {
  const std::size_t h = state.size() / state_count(cell);
  for (std::size_t j = 0; j < h; ++j) {
    const auto sum = [&](int gate) { return x[gate * h + j] + y[gate * h + j]; };
    const auto sigmoid = [&](int gate) { return 1 / (1 + std::exp(-sum(gate))); };
    if (cell == Cell::lstm) {
      state[h + j] = sigmoid(1) * state[h + j] + sigmoid(0) * std::tanh(sum(2));
      state[j] = sigmoid(3) * std::tanh(state[h + j]);
    } else if (cell == Cell::gru) {
      const double candidate = std::tanh(x[2 * h + j] + sigmoid(0) * y[2 * h + j]);
      state[j] = (1 - sigmoid(1)) * candidate + sigmoid(1) * state[j];
    } else {
      state[j] = cell == Cell::tanh ? std::tanh(sum(0)) : std::max(sum(0), 0.0);
    }
  }
}

// Backpropagates through one time step, and returns the gradients of the gates before activation.
// `carried` enters as the gradient of the states after the step, and leaves as that of `before`,
// without the part that flows through the recurrent weights.
Floats backprop_cell(Cell cell, const Floats& x, const Floats& y, const Floats& before,
                     Floats& carried) {
  const std::size_t h = before.size() / state_count(cell);
  Floats after = before;
  advance_cell(cell, x, y, after);
  Floats slopes(slope_count(cell) * h);
  for (std::size_t j = 0; j < h; ++j) {
    const auto sum = [&](int gate) { return x[gate * h + j] + y[gate * h + j]; };
    const auto sigmoid = [&](int gate) { return 1 / (1 + std::exp(-sum(gate))); };
    const auto derivative = [&](int gate) { return sigmoid(gate) * (1 - sigmoid(gate)); };
    const double g = std::exchange(carried[j], 0);
    if (cell == Cell::lstm) {
      const double tanh_memory = std::tanh(after[h + j]);
      const double candidate = std::tanh(sum(2));
      const double of_memory = carried[h + j] + g * sigmoid(3) * (1 - tanh_memory * tanh_memory);
      slopes[j] = of_memory * candidate * derivative(0);
      slopes[h + j] = of_memory * before[h + j] * derivative(1);
      slopes[2 * h + j] = of_memory * sigmoid(0) * (1 - candidate * candidate);
      slopes[3 * h + j] = g * tanh_memory * derivative(3);
      carried[h + j] = of_memory * sigmoid(1);
    } else if (cell == Cell::gru) {
      const double candidate = std::tanh(x[2 * h + j] + sigmoid(0) * y[2 * h + j]);
      slopes[2 * h + j] = g * (1 - sigmoid(1)) * (1 - candidate * candidate);
      slopes[j] = slopes[2 * h + j] * y[2 * h + j] * derivative(0);
      slopes[h + j] = g * (before[j] - candidate) * derivative(1);
      slopes[3 * h + j] = slopes[2 * h + j] * sigmoid(0);
      carried[j] = g * sigmoid(1);
    } else {
      slopes[j] = cell == Cell::tanh ? g * (1 - after[j] * after[j]) : after[j] > 0 ? g : 0;
    }
  }
  return slopes;
}

Floats floats_at(const Tensor& tensor, std::int64_t row, std::int64_t width) {
  Floats values(width);
  for (std::int64_t j = 0; j < width; ++j) values[j] = as_double(load(tensor, row * width + j));
  return values;
}

}  // namespace

void evaluate_recur(const Tensor& result, std::span<const Tensor> operands, Cell cell) {
  const auto at = [&](int operand, std::int64_t i) {
    return as_double(load(operands[operand], i));
  };
  const std::int64_t steps = operands[0].shape()[0];
  const std::int64_t directions = result.shape()[2];
  const std::int64_t lines = result.shape()[1] * directions;
  const std::int64_t h = result.shape()[3];
  const std::int64_t gates = gate_count(cell) * h;
  Floats x(gates);
  Floats y(gates);
  Floats state(state_count(cell) * h);
  for (std::int64_t line = 0; line < lines; ++line) {
    const std::int64_t direction = line % directions;
    const auto place = [&](std::int64_t j) { return (j / h * lines + line) * h + j % h; };
    for (std::int64_t j = 0; j < std::ssize(state); ++j) state[j] = at(3, place(j));
    for (std::int64_t step = 0; step < steps; ++step) {
      const std::int64_t t = direction == 0 ? step : steps - 1 - step;
      for (std::int64_t j = 0; j < gates; ++j) {
        const std::int64_t gate = direction * gates + j;
        x[j] = at(0, (t * lines + line) * gates + j);
        y[j] = at(2, gate);
        for (std::int64_t k = 0; k < h; ++k) y[j] += at(1, gate * h + k) * state[k];
      }
      const bool runs = t < std::get<std::int64_t>(load(operands[4], line / directions));
      if (runs) advance_cell(cell, x, y, state);
      for (std::int64_t j = 0; j < h; ++j) store(result, place(t * h + j), runs ? state[j] : 0.0);
    }
    for (std::int64_t j = 0; j < std::ssize(state); ++j)
      store(result, place(steps * h + j), state[j]);
  }
}

void evaluate_recur_back(const Tensor& result, std::span<const Tensor> operands, Cell cell) {
  const std::int64_t steps = operands[0].shape()[0];
  const std::int64_t directions = result.shape()[2];
  const std::int64_t lines = result.shape()[1] * directions;
  const std::int64_t h = operands[2].shape()[3];
  const std::int64_t gates = gate_count(cell) * h;
  const std::int64_t width = result.shape()[3];
  const auto states_at = [&](const Tensor& tensor, std::int64_t row) {
    Floats states;
    for (std::int64_t s = 0; s < state_count(cell); ++s)
      std::ranges::copy(floats_at(tensor, row + s * lines, h), std::back_inserter(states));
    return states;
  };
  for (std::int64_t i = 0; i < result.numel(); ++i) store(result, i, 0.0);
  for (std::int64_t line = 0; line < lines; ++line) {
    const std::int64_t direction = line % directions;
    const std::int64_t length = std::clamp<std::int64_t>(
        std::get<std::int64_t>(load(operands[5], line / directions)), 0, steps);
    const auto row_of = [&](std::int64_t step) {
      return (direction == 0 ? step : length - 1 - step) * lines + line;
    };
    const auto gates_at = [&](int operand, std::int64_t step) {
      return floats_at(operands[operand], row_of(step), gates);
    };
    std::vector<Floats> before;
    Floats state = states_at(operands[4], line);
    for (std::int64_t step = 0; step < length; ++step) {
      std::ranges::copy(floats_at(operands[2], row_of(step), h), state.begin());
      before.push_back(state);
      advance_cell(cell, gates_at(0, step), gates_at(1, step), state);
    }
    Floats carried = states_at(operands[6], steps * lines + line);
    for (std::int64_t step = length; step-- > 0;) {
      const Floats own = floats_at(operands[6], row_of(step), h);
      for (std::int64_t j = 0; j < h; ++j) carried[j] += own[j];
      const Floats slopes =
          backprop_cell(cell, gates_at(0, step), gates_at(1, step), before[step], carried);
      for (std::int64_t j = 0; j < width; ++j) store(result, row_of(step) * width + j, slopes[j]);
      for (std::int64_t j = 0; j < gates; ++j) {
        const Floats weights = floats_at(operands[3], direction * gates + j, h);
        const double slope = slopes[cell == Cell::gru && j >= 2 * h ? j + h : j];
        for (std::int64_t k = 0; k < h; ++k) carried[k] += slope * weights[k];
      }
    }
    for (std::int64_t j = 0; j < std::ssize(carried); ++j)
      store(result, (steps * lines + line) * width + j, carried[j]);
  }
}

}  // namespace canela::ir
