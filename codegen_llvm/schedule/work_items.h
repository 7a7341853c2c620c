#pragma once

#include "codegen_llvm/emit/loops.h"

namespace canela::cpu {

/// Maps the flat range of work items that a call receives onto loops.
class WorkItems {
 public:
  WorkItems(llvm::IRBuilder<>& builder, Loops& loops, llvm::Value* begin, llvm::Value* end)
      : builder_(builder), loops_(loops), begin_(begin), end_(end) {}

  /// Every item, for a nest within the work of another.
  WorkItems(llvm::IRBuilder<>& builder, Loops& loops) : builder_(builder), loops_(loops) {}

  /// The items count through `outer`, and fastest through `inner_count` more. Calls `run` for each
  /// stretch of those that belongs to this call, with `outer` bound.
  void in_runs(std::span<const Dim> outer, const Dim& inner_count,
               const std::function<void(llvm::Value* begin, llvm::Value* end)>& run);
  /// One item for each iteration of `indices`.
  void one_by_one(std::span<const Dim> indices, const std::function<void()>& body);

  bool is_nested() const { return begin_ == nullptr; }
  /// How many there are in all, once either of the above has been used.
  const Dim& count() const { return count_; }

 private:
  llvm::IRBuilder<>& builder_;
  Loops& loops_;
  llvm::Value* begin_ = nullptr;
  llvm::Value* end_ = nullptr;
  Dim count_ = 1;
};

}  // namespace canela::cpu
