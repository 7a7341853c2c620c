#include "codegen_llvm/routines/routines.h"

#include "ir/error.h"

namespace canela::cpu {
namespace {

runtime::Launch without_buffers(const fusion::KernelProgram& program,
                                const fusion::Routine& routine) {
  const ir::Node& node = *routine.node;
  const bool has_log = routine.undo_log.has_value();
  switch (node.kind) {
    case ir::OpKind::prim_scatter:
      return routines::scatter({node}, has_log || program.buffers[routine.buffers[0]].place,
                               has_log);
    case ir::OpKind::prim_scan:
      return routines::scan({node});
    case ir::OpKind::prim_sort:
      return routines::sort({node});
    case ir::OpKind::prim_search:
      return routines::search({node});
    case ir::OpKind::prim_nonzero:
      return routines::nonzero({node});
    case ir::OpKind::prim_suppress:
      return routines::suppress({node});
    case ir::OpKind::prim_recur:
      return routines::recur({node});
    case ir::OpKind::prim_recur_back:
      return routines::recur_back({node});
    case ir::OpKind::prim_lattice:
      return routines::lattice({node});
    case ir::OpKind::prim_viterbi:
      return routines::viterbi({node});
    default:
      internal_error("{} has no CPU routine", node.info().name);
  }
}

}  // namespace

runtime::Launch launch_of(const fusion::KernelProgram& program, const fusion::Routine& routine) {
  runtime::Launch launch = without_buffers(program, routine);
  for (const fusion::BufferId id : routine.buffers) launch.buffers.push_back(program.memory_of(id));
  if (routine.undo_log) launch.buffers.push_back(*routine.undo_log);
  return launch;
}

}  // namespace canela::cpu
