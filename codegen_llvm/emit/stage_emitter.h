#pragma once

#include <unordered_map>

#include "codegen_llvm/emit/elementwise.h"
#include "codegen_llvm/emit/memory.h"
#include "codegen_llvm/emit/prefetch.h"
#include "codegen_llvm/kernel_ir.h"

namespace canela::cpu {

/// Emits the stages of one function: their loops, arithmetic, reductions and checks.
class StageEmitter {
 public:
  /// The running result of one reducing store.
  struct Accumulator {
    const Store* store;
    DType dtype;
    llvm::AllocaInst* variable;
  };

  StageEmitter(const KernelProgram& program, const Target& target, llvm::IRBuilder<>& builder,
               Loops& loops, Memory& memory);

  Array& array(BufferId id) { return arrays_[id]; }
  void set_prefetches(const Stage& stage, std::vector<Prefetch> prefetches) {
    prefetches_[&stage] = std::move(prefetches);
  }
  /// From now on, `load` reads `address` of `array` instead.
  void redirect(const Expr* load, Array array, Dim address);

  /// Emits the stage for one tile, with its innermost loop in the lanes.
  void emit_row(const Stage& stage);
  /// Emits the stage with one tile in each lane.
  void emit_lanes(const Stage& stage, const Lanes& lanes, bool may_unroll = true);

  // The parts of a reduction, for a schedule that has loops of its own.
  Accumulator start(const Store& store, int width, bool is_long = false);
  /// A result is a scalar if it is the same in every lane.
  Vectors evaluate(const std::vector<const Expr*>& roots, const Lanes& lanes);
  /// Adds one term, given the values of its factors.
  void accumulate(const Accumulator& accumulator, Vectors factors);
  llvm::Value* read(const Accumulator& accumulator);
  /// Converts `value` from `dtype` to the buffer's dtype, and stores it.
  void store(const Store& store, const Lanes& lanes, llvm::Value* value, DType dtype);

  /// What the function returns: 0, or one more than a position in `failures()`.
  llvm::Value* status();
  const std::vector<std::size_t>& failures() const { return failures_; }

 private:
  using Accumulators = std::vector<Accumulator>;
  using Values = std::unordered_map<const Expr*, llvm::Value*>;

  void iterate(const Stage& stage, const Lanes& lanes, const Accumulators& accumulators);
  void reduce_in_blocks(const Stage& stage, const Lanes& lanes, const Accumulators& totals);
  void unroll(std::span<const Dim> indices, const std::function<void()>& body);
  void emit_interleaved_row(const Stage& stage, std::size_t unrolled);
  void reduce_run(const Stage& stage, llvm::Value* begin, llvm::Value* end,
                  const Accumulators& totals);

  llvm::Value* compute(const Expr& expr, const Lanes& lanes, const Values& values);
  llvm::Value* load(const Expr& expr, const Lanes& lanes, const Values& values);
  llvm::Value* load_indirectly(const Expr& expr, const Lanes& lanes, const Values& values);
  Values compute_all(const std::vector<const Expr*>& expressions, const Lanes& lanes);
  llvm::Value* status_of(const Expr& check, const Lanes& lanes, llvm::Value* failed);

  Accumulators start(const Stage& stage, int width, bool is_long);
  llvm::Value* identity(const Accumulator& accumulator, int width);
  void combine(const Accumulator& accumulator, llvm::Value* value, DType dtype);
  llvm::Value* fold_lanes(const Accumulator& accumulator, llvm::Value* vector, int width);

  const KernelProgram& program_;
  const Target& target_;
  llvm::IRBuilder<>& builder_;
  Loops& loops_;
  Memory& memory_;
  Elementwise elementwise_;
  std::unordered_map<BufferId, Array> arrays_;
  std::unordered_map<const Expr*, std::pair<Array, Dim>> redirected_;
  std::unordered_map<const Stage*, std::vector<Prefetch>> prefetches_;
  llvm::AllocaInst* status_;
  std::vector<std::size_t> failures_;
};

/// How many vectors of a stage to compute at once, to hide latency without running out of
/// registers.
int unroll_factor(const Stage& stage);

}  // namespace canela::cpu
