// Keeps the CPU's finished plans beside their machine code, in compiled files and on disk, so that
// a later process neither fuses nor schedules nor emits LLVM IR.
#pragma once

#include <optional>
#include <string>

#include "codegen_llvm/object_code.h"
#include "codegen_llvm/target/target.h"
#include "driver/backend.h"

namespace canela::driver {

/// A plan's key covers all that the back end reads: the primitives, their likely sizes, the target
/// and Canela's own source. It leaves out the elements of constants, which only the setup reads.
class PlanCache {
 public:
  /// `variety` tells apart the plans that a graph has under different settings.
  PlanCache(runtime::CodeCache cache, const cpu::Target& target, std::string variety);

  /// Nothing unless the plan and all of its machine code are there.
  std::optional<FinishedPlan> find(const ir::Graph& primitives) const;
  void add(const fusion::KernelProgram& program, const cpu::ObjectCode& code) const;

 private:
  runtime::Digest key_of(const ir::Graph& primitives) const;

  runtime::CodeCache cache_;
  std::string compiler_;
  std::string variety_;
};

}  // namespace canela::driver
