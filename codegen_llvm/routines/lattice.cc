// The forward algorithm of CTC, in log space. A work item is one sequence.
#include <algorithm>
#include <limits>

#include "codegen_llvm/routines/routines.h"

namespace canela::cpu::routines {
namespace {

template <class T>
void sum_paths(const Arguments& arguments, int64_t item) {
  constexpr T kNone = -std::numeric_limits<T>::infinity();
  const int64_t steps = arguments.parameters[0];
  const int64_t states = arguments.parameters[1];
  const T* scores = arguments.buffer<T>(0) + item * steps * states;
  const std::uint8_t* skips = arguments.buffer<std::uint8_t>(1) + item * states;
  T* totals = arguments.buffer<T>(2) + item * steps * states;
  std::copy_n(scores, std::min<int64_t>(steps, 1) * states, totals);
  for (int64_t t = 1; t < steps; ++t) {
    const T* before = totals + (t - 1) * states;
    for (int64_t s = 0; s < states; ++s) {
      const T stay = before[s];
      const T move = s > 0 ? before[s - 1] : kNone;
      const T skip = s > 1 && skips[s] != 0 ? before[s - 2] : kNone;
      const T most = std::max({stay, move, skip});
      // The sum of all three lets a NaN through.
      const T total = most == kNone
                          ? stay + move + skip
                          : most + std::log(std::exp(stay - most) + std::exp(move - most) +
                                            std::exp(skip - most));
      totals[t * states + s] = total + scores[t * states + s];
    }
  }
}

}  // namespace

runtime::Launch lattice(ir::prim::LatticeOp op) {
  const ir::Value scores = op.scores();
  runtime::Launch launch;
  launch.function =
      scores.dtype() == f32 ? for_each_item<sum_paths<float>> : for_each_item<sum_paths<double>>;
  launch.parameters = {scores.size(1), scores.size(2)};
  launch.items = scores.size(0);
  launch.work = scores.numel() * 20 * kNanosecond;
  return launch;
}

}  // namespace canela::cpu::routines
