#include "codegen_llvm/launches.h"

namespace canela::cpu {
namespace {

Launches::Launch schedule(fusion::KernelProgram& program, const Target& target,
                          const fusion::Nest& nest) {
  if (is_tiled(program, target, nest)) return schedule_contraction(program, target, nest);
  return choose_schedule(program, target, nest);
}

}  // namespace

Launches schedule_launches(fusion::KernelProgram& program, const Target& target) {
  Launches scheduled{program, target};
  for (std::size_t kernel = 0; kernel < program.kernels.size(); ++kernel) {
    for (const std::vector<fusion::Nest>* nests : program.kernels[kernel].steps()) {
      scheduled.steps.push_back({{}, kernel});
      for (const fusion::Nest& nest : *nests) {
        scheduled.steps.back().launches.push_back(schedule(program, target, nest));
      }
    }
  }
  for (const fusion::Nest& nest : program.setup) {
    // A nest that runs once takes longer to vectorize than that saves.
    const bool is_scalar = !nest.has_loops();
    scheduled.setup.push_back({{is_scalar ? Schedule{Schedule::Kind::rows, nest}
                                          : choose_schedule(program, target, nest)},
                               0});
  }
  return scheduled;
}

}  // namespace canela::cpu
