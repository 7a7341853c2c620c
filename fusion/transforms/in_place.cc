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

void scatter_in_place(KernelProgram& program) {
  std::unordered_map<BufferId, const Kernel*> last_user;
  std::vector<Kernel*> scatters;
  for (Kernel& kernel : program.kernels) {
    for (const BufferId id : kernel.buffers()) last_user[program.memory_of(id)] = &kernel;
    if (kernel.routine && kernel.routine->node->kind == ir::OpKind::prim_scatter)
      scatters.push_back(&kernel);
  }
  enum Operand : std::uint8_t { x, indices, updates, result };
  std::vector<Kernel*> on_inputs;
  for (Kernel* kernel : scatters) {
    const std::vector<BufferId>& ids = kernel->routine->buffers;
    Buffer& operand = program.buffers[ids[x]];
    if (last_user[ids[x]] != kernel || std::ranges::count(ids, ids[x]) > 1 ||
        operand.size != program.buffers[ids[result]].size) {
      continue;
    }
    if (operand.kind == Buffer::Kind::temporary) operand.place = {ids[result], {}, 0};
    if (operand.kind == Buffer::Kind::input) on_inputs.push_back(kernel);
  }
  // A series of scatters now has the memory of its last result.
  for (const Kernel* first : on_inputs) {
    const std::vector<BufferId>& ids = first->routine->buffers;
    const BufferId last = program.memory_of(ids[result]);
    if (program.input_updated_by(last) != program.buffers[ids[x]].position) continue;
    program.buffers[last].is_in_place = true;
    for (Kernel* kernel : scatters) {
      Routine& routine = *kernel->routine;
      if (program.memory_of(routine.buffers[result]) != last) continue;
      const Buffer& rows = program.buffers[routine.buffers[updates]];
      routine.undo_log = program.add_buffer({Buffer::Kind::temporary, rows.dtype, rows.size});
    }
  }
}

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
