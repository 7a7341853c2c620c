#pragma once

#include <memory>
#include <vector>

#include "driver/backend.h"
#include "driver/compiled.h"
#include "driver/views.h"
#include "fusion/kernel.h"
#include "passes/phases.h"
#include "runtime/plan.h"

namespace canela::driver {

struct CompiledPhase : passes::Phase {
  std::unique_ptr<fusion::KernelProgram> kernels;
  std::unique_ptr<runtime::Plan> plan;
  /// For each kernel, the vendor's library that it calls, if any.
  std::vector<std::string_view> libraries;
};

/// Code for the calls that pass its signature's guards.
struct Variant {
  std::shared_ptr<const ir::Graph> primitives;
  std::vector<CompiledPhase> phases;
  /// For each of the program's outputs. The last phase computes those that are not views.
  std::vector<std::optional<SymbolicView>> views;

  int kernels() const;
  const ir::Signature& signature() const { return primitives->signature(); }
};

/// One compilation. It gives one variant or, where the example has short dynamic axes, one for
/// just those sizes followed by one for all others.
std::vector<std::shared_ptr<const Variant>> compile_variants(const ir::Graph& program,
                                                             const Backend& backend,
                                                             bool allow_views,
                                                             ir::Assumptions assumptions);

}  // namespace canela::driver
