#include "codegen_llvm/routines/recurrence.h"

namespace canela::cpu::routines {
namespace recurrence {
namespace {

// `x` and `y` are the gates' shares from the input and from the hidden state.
template <Cell cell, class T>
[[gnu::always_inline]] inline void advance(const T* __restrict x, const T* __restrict y,
                                           T* __restrict hidden, T* __restrict memory, int64_t h) {
  for (int64_t j = 0; j < h; ++j) {
    const T first = x[j] + y[j];
    if constexpr (cell == Cell::lstm) {
      memory[j] = logistic(x[h + j] + y[h + j]) * memory[j] +
                  logistic(first) * squashed(x[2 * h + j] + y[2 * h + j]);
      hidden[j] = logistic(x[3 * h + j] + y[3 * h + j]) * squashed(memory[j]);
    } else if constexpr (cell == Cell::gru) {
      const T update = logistic(x[h + j] + y[h + j]);
      const T candidate = squashed(x[2 * h + j] + logistic(first) * y[2 * h + j]);
      hidden[j] = (1 - update) * candidate + update * hidden[j];
    } else {
      hidden[j] = cell == Cell::tanh ? squashed(first) : std::max(first, T{0});
    }
  }
}

template <class T, Cell cell, int vector_bytes>
struct Forward {
  [[gnu::always_inline]] static void run(const Arguments& arguments, int64_t item) {
    const Sequences own(arguments, item);
    const int64_t h = own.h;
    const int64_t gates = ir::gate_count(cell) * h;
    const auto result = [&](int64_t t, int64_t b) {
      return arguments.buffer<T>(5) + own.line(t, b) * h;
    };
    const T* weights = arguments.buffer<T>(1) + own.direction * gates * h;
    const Product<T, vector_bytes> shares(arguments.scratch, gates, h);
    shares.pack([&](int64_t j) { return arguments.buffer<T>(2)[own.direction * gates + j]; },
                [&](int64_t k, int64_t j) { return weights[j * h + k]; });
    for (int64_t s = 0; s < ir::state_count(cell); ++s) {
      for (int64_t b = own.begin; b < own.end; ++b)
        std::copy_n(arguments.buffer<T>(3) + own.line(s, b) * h, h, result(own.steps + s, b));
    }

    for (int64_t step = 0; step < own.steps; ++step) {
      const int64_t t = own.time_of(step);
      std::array<int64_t, kSequencesPerItem> running;
      std::array<T*, kSequencesPerItem> hidden;
      int64_t count = 0;
      for (int64_t b = own.begin; b < own.end; ++b) {
        if (t < arguments.buffer<int64_t>(4)[b]) {
          running[count] = b;
          hidden[count++] = result(own.steps, b);
        } else {
          std::fill_n(result(t, b), h, 0);
        }
      }
      shares.multiply(hidden.data(), count, step);
      for (int64_t row = 0; row < count; ++row) {
        const int64_t b = running[row];
        advance<cell, T>(arguments.buffer<T>(0) + own.line(t, b) * gates, shares.result(row),
                         hidden[row], cell == Cell::lstm ? result(own.steps + 1, b) : nullptr, h);
        std::copy_n(hidden[row], h, result(t, b));
      }
    }
  }
};

}  // namespace
}  // namespace recurrence

runtime::Launch recur(ir::prim::RecurOp op) {
  const Dim h = op.state().size(3);
  return recurrence::launch_for<recurrence::Forward>(op.inputs(), h, ir::cell_named(op.cell()),
                                                     op.inputs().size(3), h);
}

}  // namespace canela::cpu::routines
