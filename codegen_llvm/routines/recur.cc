// An item takes a few sequences through all their steps in one direction, so threads never meet.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numbers>

#include "codegen_llvm/routines/routines.h"
#include "ir/cell.h"

#pragma STDC FP_CONTRACT ON

namespace canela::cpu::routines {
namespace {

using ir::Cell;

// A tile of 3 sequences by 4 AVX2 vectors of gates fills the registers. The tiles of an item find
// each panel of weights in the first-level cache.
constexpr int64_t kPanelBytes = 128;
constexpr int64_t kTileRows = 3;
constexpr int64_t kSequencesPerItem = 9;

// e^x = scale * (1 + fraction), for x in [-87, 87].
struct Exponential {
  float scale;
  float fraction;
};

[[gnu::always_inline]] inline Exponential exponential(float x) {
  constexpr float kRounder = 0x1.8p23F;
  const float shifted = x * std::numbers::log2e_v<float> + kRounder;
  const float n = shifted - kRounder;
  const float r = x - n * 0.693359375F + n * 2.12194440e-4F;
  float series = 1.0F / 5040;
  for (const float term : {1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F}) {
    series = series * r + term;
  }
  return {std::bit_cast<float>((std::bit_cast<std::uint32_t>(shifted) + 127) << 23),
          series * r * r + r};
}

[[gnu::always_inline]] inline float logistic(float x) {
  const auto [scale, fraction] = exponential(std::min(std::max(-x, -87.0F), 87.0F));
  return 1 / (scale * fraction + (scale + 1));
}

[[gnu::always_inline]] inline float squashed(float x) {
  const auto [scale, fraction] = exponential(std::max(-2 * std::abs(x), -40.0F));
  const float less_one = scale * fraction + (scale - 1);
  return std::copysign(less_one / (less_one + 2), x);
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double squashed(double x) { return std::tanh(x); }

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

template <class T>
constexpr int64_t kPanelWidth = kPanelBytes / sizeof(T);

// Each panel holds the bias of its gates, and then their weights for one hidden element at a time.
template <class T>
void pack(const T* weights, const T* bias, int64_t gates, int64_t h, T* __restrict panel) {
  constexpr int64_t kWidth = kPanelWidth<T>;
  for (int64_t first = 0; first < gates; first += kWidth, panel += (h + 1) * kWidth) {
    const int64_t count = std::min(kWidth, gates - first);
    if (count < kWidth) std::fill_n(panel, (h + 1) * kWidth, 0);
    std::copy_n(bias + first, count, panel);
    for (int64_t j = 0; j < count; ++j) {
      for (int64_t k = 0; k < h; ++k) panel[(k + 1) * kWidth + j] = weights[(first + j) * h + k];
    }
  }
}

template <int rows, class T>
[[gnu::always_inline]] inline void multiply_tile(const T* panel, const T* const* hidden, int64_t h,
                                                 T* gates, int64_t stride) {
  constexpr int kVectors = 4;
  constexpr int kLanes = kPanelWidth<T> / kVectors;
  using Vector [[gnu::vector_size(kPanelBytes / kVectors)]] = T;
  Vector sums[rows][kVectors];  // NOLINT(*-c-arrays): a template argument would lose the attribute
  for (auto& sum : sums) std::memcpy(sum, panel, kPanelBytes);
  for (int64_t k = 0; k < h; ++k) {
    std::array<T, rows> factors;
    for (int row = 0; row < rows; ++row) factors[row] = hidden[row][k];
    for (int i = 0; i < kVectors; ++i) {
      Vector weights;
      std::memcpy(&weights, panel + (k + 1) * kPanelWidth<T> + i * kLanes, sizeof(weights));
      for (int row = 0; row < rows; ++row) sums[row][i] += weights * factors[row];
    }
  }
  for (int row = 0; row < rows; ++row) std::memcpy(gates + row * stride, sums[row], kPanelBytes);
}

template <class T, Cell cell>
[[gnu::always_inline]] inline void run_sequences(const Arguments& arguments, int64_t item) {
  const int64_t steps = arguments.parameters[0];
  const int64_t batch = arguments.parameters[1];
  const int64_t directions = arguments.parameters[2];
  const int64_t h = arguments.parameters[3];
  const int64_t groups = arguments.parameters[4];
  const int64_t direction = item / groups;
  const int64_t begin = item % groups * batch / groups;
  const int64_t end = (item % groups + 1) * batch / groups;
  const int64_t gates = ir::gate_count(cell) * h;
  const int64_t panels = (gates + kPanelWidth<T> - 1) / kPanelWidth<T>;
  const int64_t stride = panels * kPanelWidth<T>;
  const auto line = [&](int64_t t, int64_t b) { return (t * batch + b) * directions + direction; };
  const auto result = [&](int64_t t, int64_t b) { return arguments.buffer<T>(5) + line(t, b) * h; };

  T* const packed = reinterpret_cast<T*>(arguments.scratch);
  T* const shares = packed + stride * (h + 1);
  pack(arguments.buffer<T>(1) + direction * gates * h, arguments.buffer<T>(2) + direction * gates,
       gates, h, packed);
  for (int64_t s = 0; s < ir::state_count(cell); ++s) {
    for (int64_t b = begin; b < end; ++b) {
      std::copy_n(arguments.buffer<T>(3) + line(s, b) * h, h, result(steps + s, b));
    }
  }

  for (int64_t step = 0; step < steps; ++step) {
    const int64_t t = direction == 0 ? step : steps - 1 - step;
    std::array<int64_t, kSequencesPerItem> running;
    std::array<T*, kSequencesPerItem> hidden;
    int64_t count = 0;
    for (int64_t b = begin; b < end; ++b) {
      if (t < arguments.buffer<int64_t>(4)[b]) {
        running[count] = b;
        hidden[count++] = result(steps, b);
      } else {
        std::fill_n(result(t, b), h, 0);
      }
    }
    for (int64_t i = 0; i < panels; ++i) {
      // To and fro, so that a step starts with the weights that are still in the cache.
      const int64_t first = (step % 2 == 0 ? i : panels - 1 - i) * kPanelWidth<T>;
      const T* panel = packed + first * (h + 1);
      for (int64_t row = 0; row < count; row += kTileRows) {
        T* const to = shares + row * stride + first;
        if (count - row == 1) {
          multiply_tile<1, T>(panel, &hidden[row], h, to, stride);
        } else if (count - row == 2) {
          multiply_tile<2, T>(panel, &hidden[row], h, to, stride);
        } else {
          multiply_tile<kTileRows, T>(panel, &hidden[row], h, to, stride);
        }
      }
    }
    for (int64_t row = 0; row < count; ++row) {
      const int64_t b = running[row];
      advance<cell, T>(arguments.buffer<T>(0) + line(t, b) * gates, shares + row * stride,
                       hidden[row], cell == Cell::lstm ? result(steps + 1, b) : nullptr, h);
      std::copy_n(hidden[row], h, result(t, b));
    }
  }
}

template <class T>
runtime::NestFunction recurrence(Cell cell) {
  if (cell == Cell::lstm) return widest<run_sequences<T, Cell::lstm>>();
  if (cell == Cell::gru) return widest<run_sequences<T, Cell::gru>>();
  if (cell == Cell::tanh) return widest<run_sequences<T, Cell::tanh>>();
  return widest<run_sequences<T, Cell::relu>>();
}

}  // namespace

runtime::Launch recur(ir::prim::RecurOp op) {
  const ir::Value inputs = op.inputs();
  const Cell cell = ir::cell_named(op.cell());
  const Dim batch = inputs.size(1);
  const Dim h = op.state().size(3);
  // One direction needs two groups to occupy a second thread.
  const Dim groups = max(ceil_div(batch, kSequencesPerItem), min(batch, 3 - inputs.size(2)));
  const auto bytes = static_cast<int64_t>(size_of(inputs.dtype()));
  runtime::Launch launch;
  launch.function = inputs.dtype() == f32 ? recurrence<float>(cell) : recurrence<double>(cell);
  launch.parameters = {inputs.size(0), batch, inputs.size(2), h, groups};
  launch.items = groups * inputs.size(2);
  launch.work = inputs.numel() * (h + kNanosecond);
  launch.scratch_bytes =
      kPanelBytes * ceil_div(inputs.size(3) * bytes, kPanelBytes) * (h + 1 + kSequencesPerItem);
  return launch;
}

}  // namespace canela::cpu::routines
