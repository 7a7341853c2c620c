#pragma once

#include "codegen_llvm/emit/loops.h"

namespace canela::cpu {

/// Maps the flat range of work items that a call receives onto loops.
class WorkItems {
 public:
  WorkItems(llvm::IRBuilder<>& builder, Loops& loops, llvm::Value* begin, llvm::Value* end)
      : builder_(builder), loops_(loops), begin_(begin), end_(end) {}

  /// Covers every item, for a nest that runs within a work item of another.
  WorkItems(llvm::IRBuilder<>& builder, Loops& loops) : builder_(builder), loops_(loops) {}

  /// There are `inner_count` items for each iteration of `outer`. Calls `run` for each stretch of
  /// them that belongs to this call, with `outer` bound.
  void in_runs(std::span<const Dim> outer, const Dim& inner_count,
               const std::function<void(llvm::Value* begin, llvm::Value* end)>& run);
  /// One item for each iteration of `indices`.
  void one_by_one(std::span<const Dim> indices, const std::function<void()>& body);

  bool is_nested() const { return begin_ == nullptr; }
  /// The number of items in all calls, once `in_runs` or `one_by_one` has been used.
  const Dim& count() const { return count_; }

 private:
  llvm::IRBuilder<>& builder_;
  Loops& loops_;
  llvm::Value* begin_ = nullptr;
  llvm::Value* end_ = nullptr;
  Dim count_ = 1;
};

}  // namespace canela::cpu
