// What the forward and the backward recurrence share. A work item takes a few sequences through all
// their time steps in one direction, so threads never meet.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numbers>

#include "codegen_llvm/routines/routines.h"
#include "ir/cell.h"

#pragma STDC FP_CONTRACT ON

namespace canela::cpu::routines::recurrence {

using ir::Cell;

// A register tile is 3 sequences by 4 AVX2 vectors of gates, or 5 by 4 AVX-512 vectors. The
// register tiles of a work item find each panel of weights in cache.
inline constexpr int kVectors = 4;
inline constexpr int64_t kSequencesPerItem = 9;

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

inline double logistic(double x) { return 1 / (1 + std::exp(-x)); }
inline double squashed(double x) { return std::tanh(x); }

template <int rows, class T, int vector_bytes>
[[gnu::always_inline]] inline void multiply_tile(const T* panel, const T* const* factors_of,
                                                 int64_t depth, T* results, int64_t stride) {
  constexpr int kPanelBytes = kVectors * vector_bytes;
  constexpr int kLanes = vector_bytes / sizeof(T);
  using Vector [[gnu::vector_size(vector_bytes)]] = T;
  Vector sums[rows][kVectors];  // NOLINT(*-c-arrays): a template argument would lose the attribute
  for (auto& sum : sums) std::memcpy(sum, panel, kPanelBytes);
  for (int64_t k = 0; k < depth; ++k) {
    std::array<T, rows> factors;
    for (int row = 0; row < rows; ++row) factors[row] = factors_of[row][k];
    for (int i = 0; i < kVectors; ++i) {
      Vector weights;
      std::memcpy(&weights, panel + ((k + 1) * kVectors + i) * kLanes, sizeof(weights));
      for (int row = 0; row < rows; ++row) sums[row][i] += weights * factors[row];
    }
  }
  for (int row = 0; row < rows; ++row) std::memcpy(results + row * stride, sums[row], kPanelBytes);
}

// The product of a few rows with the weights. Each panel holds the bias of its columns, and then
// their weights for one term at a time.
template <class T, int vector_bytes>
class Product {
 public:
  Product(std::byte* scratch, int64_t columns, int64_t depth)
      : packed_(reinterpret_cast<T*>(scratch)),
        columns_(columns),
        depth_(depth),
        stride_((columns + kWidth - 1) / kWidth * kWidth) {}

  [[gnu::always_inline]] void pack(const auto& bias_at, const auto& weight_at) const {
    for (int64_t first = 0; first < columns_; first += kWidth) {
      T* const panel = packed_ + first * (depth_ + 1);
      const int64_t count = std::min(kWidth, columns_ - first);
      if (count < kWidth) std::fill_n(panel, (depth_ + 1) * kWidth, 0);
      for (int64_t j = 0; j < count; ++j) panel[j] = bias_at(first + j);
      for (int64_t k = 0; k < depth_; ++k) {
        for (int64_t j = 0; j < count; ++j) panel[(k + 1) * kWidth + j] = weight_at(k, first + j);
      }
    }
  }

  /// Time steps walk the panels to and fro, so that each starts with weights that are in cache.
  [[gnu::always_inline]] void multiply(const T* const* rows, int64_t count, int64_t step) const {
    for (int64_t i = 0; i < stride_; i += kWidth) {
      const int64_t first = step % 2 == 0 ? i : stride_ - kWidth - i;
      const T* panel = packed_ + first * (depth_ + 1);
      for (int64_t row = 0; row < count; row += kTileRows)
        multiply_rows<kTileRows>(panel, rows + row, count - row, result(row) + first);
    }
  }

  T* result(int64_t row) const { return packed_ + stride_ * (depth_ + 1 + row); }

 private:
  static constexpr int64_t kWidth = vector_bytes / sizeof(T) * kVectors;
  static constexpr int kTileRows = vector_bytes == 64 ? 5 : 3;

  // Takes a tile of `count` rows, which are at most `most`.
  template <int most>
  [[gnu::always_inline]] void multiply_rows(const T* panel, const T* const* rows, int64_t count,
                                            T* results) const {
    if constexpr (most > 1) {
      if (count < most) return multiply_rows<most - 1>(panel, rows, count, results);
    }
    multiply_tile<most, T, vector_bytes>(panel, rows, depth_, results, stride_);
  }

  T* packed_;
  int64_t columns_;
  int64_t depth_;
  int64_t stride_;
};

/// The sequences of one item.
struct Sequences {
  Sequences(const Arguments& arguments, int64_t item)
      : steps(arguments.parameters[0]),
        batch(arguments.parameters[1]),
        directions(arguments.parameters[2]),
        h(arguments.parameters[3]),
        direction(item / arguments.parameters[4]),
        begin(item % arguments.parameters[4] * batch / arguments.parameters[4]),
        end((item % arguments.parameters[4] + 1) * batch / arguments.parameters[4]) {}

  int64_t line(int64_t t, int64_t b) const { return (t * batch + b) * directions + direction; }
  int64_t time_of(int64_t step) const { return direction == 0 ? step : steps - 1 - step; }

  int64_t steps, batch, directions, h, direction, begin, end;
};

template <template <class, Cell, int> class Routine, class T, Cell cell>
runtime::NestFunction widest_form() {
  if constexpr (std::is_same_v<T, float>) {
    if (host_isas().back() >= Isa::avx512)
      return for_each_item_with_avx512<Routine<T, cell, 64>::run>;
  }
  return widest<Routine<T, cell, 32>::run>();
}

/// `Routine<T, cell, vector_bytes>::run` runs one work item, with scratch for a Product of
/// `columns` by `depth`.
template <template <class, Cell, int> class Routine>
runtime::Launch launch_for(ir::Value inputs, const Dim& h, Cell cell, const Dim& columns,
                           const Dim& depth) {
  const auto function_for = [&]<class T>(T) {
    if (cell == Cell::lstm) return widest_form<Routine, T, Cell::lstm>();
    if (cell == Cell::gru) return widest_form<Routine, T, Cell::gru>();
    if (cell == Cell::tanh) return widest_form<Routine, T, Cell::tanh>();
    return widest_form<Routine, T, Cell::relu>();
  };
  const Dim batch = inputs.size(1);
  // One direction needs two groups to occupy a second thread.
  const Dim groups = max(ceil_div(batch, kSequencesPerItem), min(batch, 3 - inputs.size(2)));
  const auto bytes = static_cast<int64_t>(size_of(inputs.dtype()));
  constexpr int64_t kWidestPanel = int64_t{kVectors} * 64;
  runtime::Launch launch;
  launch.function = inputs.dtype() == f32 ? function_for(0.0F) : function_for(0.0);
  launch.parameters = {inputs.size(0), batch, inputs.size(2), h, groups};
  launch.items = groups * inputs.size(2);
  launch.work = inputs.numel() * (h + kNanosecond);
  launch.scratch_bytes =
      kWidestPanel * ceil_div(columns * bytes, kWidestPanel) * (depth + 1 + kSequencesPerItem);
  return launch;
}

}  // namespace canela::cpu::routines::recurrence
