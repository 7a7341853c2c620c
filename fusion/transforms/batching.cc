#include "fusion/transforms/batching.h"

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

// Each iteration runs once, and touches only its own element of each buffer that it stores.
bool is_pointwise(const Nest& nest) {
  if (nest.stages.size() != 1 || nest.has_loops()) return false;
  const Stage& stage = nest.stages.front();
  const Dim& address = stage.stores.front().address;
  return std::ranges::all_of(stage.stores,
                             [&](const Store& store) { return store.address == address; }) &&
         std::ranges::all_of(stage.loads(), [&](const Expr* load) {
           return !load->is_indirect_load() && (load->dim == address || load->dim == 0);
         });
}

bool can_fail(const Nest& nest) {
  return std::ranges::any_of(nest.stages, [](const Stage& stage) {
    return std::ranges::any_of(stage.expressions(),
                               [](const Expr* expr) { return expr->kind == Expr::Kind::check; });
  });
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

void update_in_place(KernelProgram& program) {
  if (program.graph->writes().empty() || program.kernels.empty()) return;
  const Kernel& last = program.kernels.back();
  if (last.is_chain() || !last.finish.empty() || std::ranges::any_of(last.nests, can_fail)) return;

  // How often the last step loads each input, and how often anything touches each result.
  std::unordered_map<std::size_t, int> loads_of_input;
  std::unordered_map<BufferId, int> uses;
  const auto input_of = [&](const Expr* load) -> std::optional<std::size_t> {
    const Buffer& buffer = program.buffers[program.memory_of(load->id)];
    return buffer.kind == Buffer::Kind::input ? std::optional(buffer.position) : std::nullopt;
  };
  for (const Nest& nest : last.nests) {
    for (const Stage& stage : nest.stages) {
      for (const Expr* load : stage.loads()) {
        if (const auto input = input_of(load)) ++loads_of_input[*input];
      }
    }
  }
  for (const Kernel& kernel : program.kernels) {
    if (&kernel == &last) break;
    for (const BufferId id : kernel.buffers()) ++uses[program.memory_of(id)];
  }
  for (const std::vector<Nest>* step : last.steps()) {
    for (const Nest& nest : *step) {
      for (const BufferId id : nest.buffers()) ++uses[program.memory_of(id)];
    }
  }

  for (const Nest& nest : last.nests) {
    if (!is_pointwise(nest)) continue;
    for (const Store& store : nest.stages.front().stores) {
      Buffer& result = program.buffers[store.buffer];
      const auto input = program.input_updated_by(store.buffer);
      if (!input || uses[store.buffer] != 1 || !ir::is_float(result.dtype)) continue;
      // The code takes the two for different memory. Only a value that is computed from the one
      // load is sure to be stored after it.
      const auto own = std::ranges::count_if(Stage{{}, {store}}.loads(), [&](const Expr* load) {
        return input_of(load) == input && !program.buffers[load->id].place &&
               load->dim == store.address;
      });
      result.is_in_place = own <= 1 && own == loads_of_input[*input];
    }
  }
}

}  // namespace canela::fusion
