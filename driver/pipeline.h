#pragma once

#include <memory>
#include <vector>

#include "codegen_llvm/target.h"
#include "driver/compiled.h"
#include "driver/views.h"
#include "fusion/kernel.h"
#include "runtime/plan.h"

namespace canela::driver {

/// Code for the calls that pass its plan's guards.
struct Variant {
  std::shared_ptr<const ir::Graph> primitives;
  std::unique_ptr<fusion::KernelProgram> kernels;
  runtime::Plan plan;
  /// For each of the program's outputs. The plan computes those that are not views.
  std::vector<std::optional<SymbolicView>> views;
};

cpu::Target target_of(const CompileOptions& options);

/// One compilation. It gives one variant or, where the example has short dynamic axes, one for
/// just those sizes followed by one for all others.
std::vector<std::shared_ptr<const Variant>> compile_variants(const ir::Graph& program,
                                                             const Settings& settings,
                                                             ir::Assumptions assumptions);

}  // namespace canela::driver
