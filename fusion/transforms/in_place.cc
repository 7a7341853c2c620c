#include "fusion/transforms/passes.h"

#include <algorithm>
#include <unordered_map>

namespace canela::fusion {
namespace {

// Each iteration runs once, and touches only its own element of each buffer that it stores.
bool touches_own_elements(const Nest& nest) {
  if (nest.stages.size() != 1 || nest.has_loops()) return false;
  const Stage& stage = nest.stages.front();
  const Dim& address = stage.stores.front().address;
  return std::ranges::all_of(stage.stores,
                             [&](const Store& store) { return store.address == address; }) &&
         std::ranges::all_of(stage.loads(), [&](const Expr* load) {
           return !load->is_indirect_load() && (load->dim == address || load->dim == 0);
         });
}

}  // namespace

void update_in_place(KernelProgram& program) {
  if (program.graph->writes().empty() || program.kernels.empty()) return;
  const Kernel& last = program.kernels.back();
  if (last.is_chain() || !last.finish.empty() || std::ranges::any_of(last.nests, &Nest::can_fail))
    return;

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
    if (!touches_own_elements(nest)) continue;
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
