#include "codegen_llvm/routines/routines.h"

#include "ir/error.h"

namespace canela::cpu {
namespace {

runtime::Launch without_buffers(const ObjectCode::RoutineCall& call) {
  const ir::Node& node = *call.node;
  switch (node.kind) {
    case ir::OpKind::prim_scatter:
      return routines::scatter({node}, call.is_in_place, call.has_undo_log);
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

runtime::Launch launch_of(const ObjectCode::RoutineCall& call) {
  runtime::Launch launch = without_buffers(call);
  launch.buffers = call.buffers;
  return launch;
}

}  // namespace canela::cpu
