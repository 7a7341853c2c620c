#include "tests/fuzz/routine_cases.h"

#include <fmt/format.h>

#include <array>
#include <random>

#include "ir/cell.h"
#include "ir/interpreter/scalar_eval.h"

namespace canela::fuzz {
namespace {

Tensor drawn_between(double low, double high, DType dtype, const ir::Ints& shape) {
  const Tensor tensor = Tensor::empty(dtype, shape);
  std::mt19937_64 random(tensor.numel());
  std::uniform_real_distribution<double> uniform(low, high);
  for (std::int64_t i = 0; i < tensor.numel(); ++i) ir::store(tensor, i, uniform(random));
  return tensor;
}

RoutineCase recurrence_case(std::string_view cell, DType dtype, std::int64_t directions) {
  const std::int64_t gates = ir::gate_count(ir::cell_named(cell));
  const std::int64_t states = ir::state_count(ir::cell_named(cell));
  RoutineCase result{fmt::format(R"(input %s: {0}[{3}, b, {1}, h] input %x: {0}[t, b, {1}, g]
                     input %w: {0}[{1}, g, h] input %c: {0}[{1}, g] input %n: int64[b]
                     %y = prim.recur(%x, %w, %c, %s, %n, cell="{2}") return %y)",
                                 name_of(dtype), directions, cell, states),
                     {},
                     dtype == f32 ? 1e-5 : 1e-13};
  for (const auto& [t, b, h] :
       {std::array<std::int64_t, 3>{5, 11, 3}, {3, 2, 37}, {0, 1, 2}, {2, 0, 2}}) {
    result.calls.push_back({drawn_between(-1, 1, dtype, {states, b, directions, h}),
                            drawn_between(-4, 4, dtype, {t, b, directions, gates * h}),
                            drawn_between(-0.2, 0.2, dtype, {directions, gates * h, h}),
                            drawn_between(-1, 1, dtype, {directions, gates * h}),
                            drawn_between(-1, 9, i64, {b})});
  }
  return result;
}

RoutineCase backward_case(std::string_view cell, DType dtype, std::int64_t directions) {
  RoutineCase result = recurrence_case(cell, dtype, directions);
  // It takes any numbers for what the forward pass would give it.
  result.text.erase(result.text.rfind("return"));
  result.text += fmt::format(
      R"(%shares = prim.sin(%x) %g = prim.cos(%y)
      %before = prim.slice(%y, starts=[0, 0, 0, 0], steps=[1, 1, 1, 1], shape=[t, b, {}, h])
      %back = prim.recur_back(%x, %shares, %before, %w, %s, %n, %g, cell="{}") return %back)",
      directions, cell);
  result.tolerance *= 10;  // The gradients grow to about that.
  return result;
}

// Logarithms of whole numbers, some of them of 0.
RoutineCase lattice_case(DType dtype) {
  RoutineCase result{fmt::format(R"(input %odds: int32[b, t, s] input %flags: int32[b, s]
                     %x = prim.cast(%odds, dtype={}) %scores = prim.log(%x)
                     %skips = prim.cast(%flags, dtype=bool)
                     %y = prim.lattice(%scores, %skips) return %y)",
                                 name_of(dtype)),
                     {},
                     dtype == f32 ? 1e-5 : 1e-13};
  for (const auto& [b, t, s] :
       {std::array<std::int64_t, 3>{3, 7, 5}, {2, 3, 259}, {1, 1, 1}, {2, 0, 2}}) {
    result.calls.push_back({drawn_between(0, 4, i32, {b, t, s}), drawn_between(0, 2, i32, {b, s})});
  }
  return result;
}

// The corners are whole, so boxes coincide, touch, and are empty or inverted.
RoutineCase suppression_case(std::string_view measure, DType dtype, std::string_view settings) {
  RoutineCase result{fmt::format(R"(input %corners: int32[b, n, 4] input %odds: int32[b, n]
                                    %x = prim.cast(%corners, dtype={})
                                    %c = prim.cast(%odds, dtype=bool)
                                    %y = prim.suppress(%x, %c, measure="{}", {}) return %y)",
                                 name_of(dtype), measure, settings),
                     {}};
  for (const std::int64_t length : {0, 1, 300}) {
    result.calls.push_back(
        {drawn_between(0, 12, i32, {2, length, 4}), drawn_between(0, 5, i32, {2, length})});
  }
  return result;
}

// The scores are whole, so many paths tie. Some lengths are out of range.
RoutineCase viterbi_case(DType dtype) {
  RoutineCase result{fmt::format(R"(input %e: int32[b, t, n] input %w: int32[n, n]
                     input %first: {0}[n] input %last: int32[n] input %lengths: int64[b]
                     %emissions = prim.cast(%e, dtype={0}) %transitions = prim.cast(%w, dtype={0})
                     %start = prim.floor(%first) %stop = prim.cast(%last, dtype={0})
                     %y = prim.viterbi(%emissions, %transitions, %start, %stop, %lengths) return %y)",
                                 name_of(dtype)),
                     {}};
  for (const auto& [b, t, n] :
       {std::array<std::int64_t, 3>{23, 6, 11}, {2, 3, 259}, {3, 1, 1}, {0, 2, 2}}) {
    result.calls.push_back({drawn_between(-4, 4, i32, {b, t, n}), drawn_between(-3, 3, i32, {n, n}),
                            drawn_between(-2, 2, dtype, {n}), drawn_between(0, 3, i32, {n}),
                            drawn_between(-2, 9, i64, {b})});
  }
  return result;
}

}  // namespace

std::vector<RoutineCase> routine_cases() {
  return {recurrence_case("LSTM", f32, 2),
          recurrence_case("GRU", f32, 1),
          recurrence_case("GRU", f64, 2),
          recurrence_case("RNN_TANH", f32, 2),
          recurrence_case("RNN_RELU", f64, 1),
          backward_case("LSTM", f32, 2),
          backward_case("GRU", f64, 2),
          backward_case("RNN_TANH", f32, 1),
          backward_case("RNN_RELU", f64, 2),
          lattice_case(f32),
          lattice_case(f64),
          suppression_case("plain", f32, "threshold=0.25, decay=1.0, limit=1000"),
          suppression_case("guarded", f64, "threshold=0.9, decay=0.99, limit=1000"),
          suppression_case("pixels", f32, "threshold=0.5, decay=1.0, limit=40"),
          viterbi_case(f32),
          viterbi_case(f64)};
}

}  // namespace canela::fuzz
