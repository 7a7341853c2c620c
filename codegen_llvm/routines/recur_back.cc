#include "codegen_llvm/routines/recurrence.h"

namespace canela::cpu::routines {
namespace recurrence {
namespace {

// The forward pass has not kept an LSTM's memory, but with all the gates known it needs no product.
// Leaves the first three gates, and the memory before the time step, where their slopes will be.
template <class T>
[[gnu::always_inline]] inline void recall(const T* __restrict x, const T* __restrict y,
                                          T* __restrict memory, T* __restrict slopes, int64_t h) {
  for (int64_t j = 0; j < 2 * h; ++j) slopes[j] = logistic(x[j] + y[j]);
  for (int64_t j = 2 * h; j < 3 * h; ++j) slopes[j] = squashed(x[j] + y[j]);
  std::copy_n(memory, h, slopes + 3 * h);
  for (int64_t j = 0; j < h; ++j)
    memory[j] = slopes[h + j] * memory[j] + slopes[j] * slopes[2 * h + j];
}

// `carried` is the gradient of the states after the step. It becomes that of the states before,
// less what passes through the weights. A GRU's two last slopes are left swapped, so that those of
// its shares lie together.
template <Cell cell, class T>
[[gnu::always_inline]] inline void retreat(const T* __restrict x, const T* __restrict y,
                                           const T* __restrict previous, const T* __restrict own,
                                           T* __restrict carried, T* __restrict slopes, int64_t h) {
#pragma clang loop vectorize(assume_safety)
  for (int64_t j = 0; j < h; ++j) {
    const T g = carried[j] + own[j];
    carried[j] = 0;
    if constexpr (cell == Cell::lstm) {
      const T input = slopes[j];
      const T forget = slopes[h + j];
      const T candidate = slopes[2 * h + j];
      const T memory = slopes[3 * h + j];
      const T output = logistic(x[3 * h + j] + y[3 * h + j]);
      const T shown = squashed(forget * memory + input * candidate);
      const T of_memory = carried[h + j] + g * output * (1 - shown * shown);
      slopes[j] = of_memory * candidate * input * (1 - input);
      slopes[h + j] = of_memory * memory * forget * (1 - forget);
      slopes[2 * h + j] = of_memory * input * (1 - candidate * candidate);
      slopes[3 * h + j] = g * shown * output * (1 - output);
      carried[h + j] = of_memory * forget;
    } else if constexpr (cell == Cell::gru) {
      const T reset = logistic(x[j] + y[j]);
      const T update = logistic(x[h + j] + y[h + j]);
      const T candidate = squashed(x[2 * h + j] + reset * y[2 * h + j]);
      const T of_sum = g * (1 - update) * (1 - candidate * candidate);
      slopes[j] = of_sum * y[2 * h + j] * reset * (1 - reset);
      slopes[h + j] = g * (previous[j] - candidate) * update * (1 - update);
      slopes[2 * h + j] = of_sum * reset;
      slopes[3 * h + j] = of_sum;
      carried[j] = g * update;
    } else if constexpr (cell == Cell::tanh) {
      const T hidden = squashed(x[j] + y[j]);
      slopes[j] = g * (1 - hidden * hidden);
    } else {
      slopes[j] = x[j] + y[j] > 0 ? g : 0;
    }
  }
}

template <class T, Cell cell, int vector_bytes>
struct Backward {
  enum Buffer : std::uint8_t {
    kInputs,
    kShares,
    kPrevious,
    kWeights,
    kState,
    kLengths,
    kCotangent,
    kResult
  };

  [[gnu::always_inline]] static void run(const Arguments& arguments, int64_t item) {
    const Sequences own(arguments, item);
    const int64_t h = own.h;
    const int64_t gates = ir::gate_count(cell) * h;
    const int64_t width = ir::slope_count(cell) * h;
    const auto at = [&](Buffer buffer, int64_t t, int64_t b) {
      const int64_t size = buffer == kResult ? width : buffer <= kShares ? gates : h;
      return arguments.buffer<T>(buffer) + own.line(t, b) * size;
    };
    const auto runs = [&](int64_t t, int64_t b) {
      return t < arguments.buffer<int64_t>(kLengths)[b];
    };
    const T* weights = arguments.buffer<T>(kWeights) + own.direction * gates * h;
    const Product<T, vector_bytes> passed(arguments.scratch, h, gates);
    passed.pack([](int64_t) { return T{0}; },
                [&](int64_t k, int64_t j) { return weights[k * h + j]; });

    for (int64_t b = own.begin; b < own.end; ++b) {
      T* const carried = at(kResult, own.steps, b);
      if constexpr (cell == Cell::lstm) {
        std::copy_n(at(kState, 1, b), h, carried);
        for (int64_t step = 0; step < own.steps; ++step) {
          if (const int64_t t = own.time_of(step); runs(t, b))
            recall(at(kInputs, t, b), at(kShares, t, b), carried, at(kResult, t, b), h);
        }
      }
      std::fill_n(carried, width, 0);
      for (int64_t s = 0; s < ir::state_count(cell); ++s)
        std::copy_n(at(kCotangent, own.steps + s, b), h, carried + s * h);
    }

    for (int64_t step = own.steps; step-- > 0;) {
      const int64_t t = own.time_of(step);
      std::array<T*, kSequencesPerItem> carried;
      std::array<T*, kSequencesPerItem> slopes;
      int64_t count = 0;
      for (int64_t b = own.begin; b < own.end; ++b) {
        if (!runs(t, b)) {
          std::fill_n(at(kResult, t, b), width, 0);
          continue;
        }
        carried[count] = at(kResult, own.steps, b);
        slopes[count] = at(kResult, t, b);
        retreat<cell, T>(at(kInputs, t, b), at(kShares, t, b), at(kPrevious, t, b),
                         at(kCotangent, t, b), carried[count], slopes[count], h);
        ++count;
      }
      passed.multiply(slopes.data(), count, step);
      for (int64_t row = 0; row < count; ++row) {
        std::transform(carried[row], carried[row] + h, passed.result(row), carried[row],
                       std::plus());
        if constexpr (cell == Cell::gru)
          std::swap_ranges(slopes[row] + 2 * h, slopes[row] + 3 * h, slopes[row] + 3 * h);
      }
    }
  }
};

}  // namespace
}  // namespace recurrence

runtime::Launch recur_back(ir::prim::RecurBackOp op) {
  const Dim h = op.state().size(3);
  return recurrence::launch_for<recurrence::Backward>(op.inputs(), h, ir::cell_named(op.cell()), h,
                                                      op.inputs().size(3));
}

}  // namespace canela::cpu::routines
