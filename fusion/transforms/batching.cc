#include "fusion/transforms/passes.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <unordered_map>
#include <utility>

namespace canela::fusion {
namespace {

// Fewer are left apart, so that `explain` and the profile tell them apart.
constexpr std::ptrdiff_t kFewestBatched = 5;
// Enough for the partial results of a reduction.
constexpr double kSmallTemporaryBytes = 1 << 14;

bool may_be_batched(const KernelProgram& program, const Kernel& kernel) {
  const auto is_cheap_to_keep = [&](BufferId id) {
    const Buffer& buffer = program.buffers[id];
    return buffer.kind != Buffer::Kind::temporary ||
           program.estimate(bytes_of(buffer)) <= kSmallTemporaryBytes;
  };
  return !kernel.routine && !kernel.is_chain() && kernel.prepare.empty() &&
         std::ranges::all_of(kernel.steps(), [&](const std::vector<Nest>* step) {
           return std::ranges::all_of(*step, [&](const Nest& nest) {
             return !nest.contracts() && std::ranges::all_of(nest.stored(), is_cheap_to_keep);
           });
         });
}

void move_into(Kernel& batch, Kernel& kernel) {
  std::ranges::move(std::exchange(kernel.nests, {}), std::back_inserter(batch.nests));
  std::ranges::move(std::exchange(kernel.finish, {}), std::back_inserter(batch.finish));
  batch.add_origins(kernel.origins);
}

}  // namespace

void batch_kernels(KernelProgram& program) {
  std::vector<Kernel>& kernels = program.kernels;
  const auto is_candidate = [&](const Kernel& kernel) { return may_be_batched(program, kernel); };
  if (std::ranges::count_if(kernels, is_candidate) < kFewestBatched) return;

  // By buffer, the first kernel that may read it.
  std::unordered_map<BufferId, std::size_t> ready;
  std::set<std::size_t> batches;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    std::vector<BufferId> stored;
    if (const auto& routine = kernels[i].routine) stored = {routine->buffers.back()};
    for (const std::vector<Nest>* step : kernels[i].steps()) {
      for (const Nest& nest : *step) std::ranges::copy(nest.stored(), std::back_inserter(stored));
    }
    std::size_t home = i;
    if (is_candidate(kernels[i])) {
      std::size_t earliest = 0;
      for (const BufferId id : kernels[i].buffers()) earliest = std::max(earliest, ready[id]);
      batches.insert(i);
      home = *batches.lower_bound(earliest);
    }
    if (home != i) {
      batches.erase(i);
      move_into(kernels[home], kernels[i]);
    }
    for (const BufferId id : stored) ready[id] = std::max(ready[id], home + 1);
  }
  program.drop_empty_kernels();
}

}  // namespace canela::fusion
