#include <algorithm>
#include <limits>

#include "codegen_llvm/routines/routines.h"

namespace canela::cpu::routines {
namespace {

// The best way into each tag from the last step's `scores`. Tags are held as T, so that a vector of
// comparisons selects both them and the scores.
template <class T>
[[gnu::always_inline]] inline void best_transitions(const T* __restrict scores,
                                                    const T* __restrict transitions, int64_t tags,
                                                    T* __restrict best, T* __restrict previous) {
  std::fill_n(best, tags, -std::numeric_limits<T>::infinity());
  std::fill_n(previous, tags, 0);
  for (int64_t from = 0; from < tags; ++from) {
    for (int64_t to = 0; to < tags; ++to) {
      const T score = scores[from] + transitions[from * tags + to];
      const bool is_better = score > best[to];
      previous[to] = is_better ? static_cast<T>(from) : previous[to];
      best[to] = is_better ? score : best[to];
    }
  }
}

template <class T>
[[gnu::always_inline]] inline void decode_sequence(const Arguments& arguments, int64_t item) {
  const int64_t steps = arguments.parameters[0];
  const int64_t tags = arguments.parameters[1];
  const T* emissions = arguments.buffer<T>(0) + item * steps * tags;
  const T* start = arguments.buffer<T>(2);
  const T* stop = arguments.buffer<T>(3);
  const int64_t length = std::clamp<int64_t>(arguments.buffer<int64_t>(4)[item], 0, steps);
  T* result = arguments.buffer<T>(5) + item * (steps + 1);
  T* scores = reinterpret_cast<T*>(arguments.scratch);
  T* best = scores + tags;
  T* previous = best + tags;

  for (int64_t j = 0; j < tags; ++j) scores[j] = start[j] + emissions[j];
  for (int64_t t = 1; t < length; ++t) {
    best_transitions(scores, arguments.buffer<T>(1), tags, best, previous + t * tags);
    for (int64_t j = 0; j < tags; ++j) scores[j] = best[j] + emissions[t * tags + j];
  }

  int64_t tag = 0;
  result[steps] = -std::numeric_limits<T>::infinity();
  for (int64_t j = 0; j < tags; ++j) {
    const T score = length > 0 ? scores[j] + stop[j] : scores[j];
    if (score > result[steps]) {
      result[steps] = score;
      tag = j;
    }
  }
  std::fill(result + length, result + steps, 0);
  for (int64_t t = length - 1; t >= 0; --t) {
    result[t] = static_cast<T>(tag);
    if (t > 0) tag = static_cast<int64_t>(previous[t * tags + tag]);
  }
}

}  // namespace

runtime::Launch viterbi(ir::prim::ViterbiOp op) {
  const ir::Value emissions = op.emissions();
  const Dim steps = emissions.size(1);
  const Dim tags = emissions.size(2);
  runtime::Launch launch;
  launch.function = emissions.dtype() == f32 ? widest<decode_sequence<float>>()
                                             : widest<decode_sequence<double>>();
  launch.parameters = {steps, tags};
  launch.items = emissions.size(0);
  launch.work = emissions.numel() * (tags * (kNanosecond / 4) + kNanosecond);
  launch.scratch_bytes = (steps + 2) * tags * static_cast<int64_t>(size_of(emissions.dtype()));
  return launch;
}

}  // namespace canela::cpu::routines
