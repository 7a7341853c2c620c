#pragma once

#include "codegen_llvm/emit/loops.h"
#include "codegen_llvm/emit/shuffles.h"
#include "codegen_llvm/kernel_ir.h"
#include "codegen_llvm/target/target.h"

namespace canela::cpu {

/// A buffer as one function sees it.
struct Array {
  llvm::Value* base = nullptr;
  llvm::Type* element = nullptr;
  Dim size;
  /// Each lane has a copy of its own, and the copies of one element lie side by side.
  bool is_per_lane = false;
  /// If set, a condition under which stores go past the cache.
  llvm::Value* streams = nullptr;
};

/// Emits loads and stores in the cheapest form that their stride allows. No access touches memory
/// for a lane that is out of range. Values have their type in memory.
class Memory {
 public:
  Memory(llvm::IRBuilder<>& builder, Loops& loops, const Target& target)
      : builder_(builder), loops_(loops), target_(target) {}

  /// `unfixed` is an address that may still hold the indices of unrolled loops. `guard` and
  /// `offset` may be null, scalars or vectors. The result is a scalar if every lane reads one
  /// element.
  llvm::Value* load(const Array& array, const Dim& unfixed, const Lanes& lanes,
                    llvm::Value* guard = nullptr, llvm::Value* offset = nullptr);
  /// The elements at `row + offsets`: one load and a permutation if they lie within a vector from
  /// the first, else what `otherwise` gives. For a register of 8 or 16 elements of 32 bits.
  llvm::Value* load_nearby(const Array& array, llvm::Value* row, llvm::Value* offsets,
                           const Lanes& lanes, const std::function<llvm::Value*()>& otherwise);
  /// A store with a short stride waits for `flush`, in case others fill its gaps.
  void store(const Array& array, const Dim& unfixed, const Lanes& lanes, llvm::Value* value);
  void flush();
  /// Asks for the cache lines that the lanes would cover from `address` on.
  void prefetch(const Array& array, const Dim& address, const Lanes& lanes);

  llvm::Value* pointer(const Array& array, llvm::Value* position) {
    return builder_.CreateGEP(array.element, array.base, position);
  }

 private:
  struct Pending {
    const Array* array;
    Dim address;
    Lanes lanes;
    llvm::Value* value;
  };

  llvm::Value* load_run(const Array& array, llvm::Value* start, const Lanes& lanes,
                        llvm::Value* guard);
  llvm::Value* load_strided(const Array& array, const Dim& address, const Lanes& lanes, int stride,
                            llvm::Value* guard);
  llvm::Value* load_repeated(const Array& array, llvm::Value* start, const Lanes& lanes, int step,
                             llvm::Value* guard);
  /// Null where the target or the address does not allow it.
  llvm::Value* load_of_groups(const Array& array, const Dim& address, const Lanes& lanes);
  bool is_best_masked(const Array& array, const Lanes& lanes) const;
  llvm::Value* gather(const Array& array, llvm::Value* positions, const Lanes& lanes,
                      llvm::Value* guard);
  void store_run(const Array& array, llvm::Value* start, const Lanes& lanes, llvm::Value* value);
  void stream(const Array& array, llvm::Value* start, llvm::Value* value);
  void scatter(const Pending& store);
  Lanes piece_of_records(const Lanes& lanes, int stride, int piece, int unused_at_end);
  llvm::Value* active(const Lanes& lanes, llvm::Value* guard);
  llvm::Value* mask_for_load(const Array& array, llvm::Value* mask);
  llvm::Value* zeros();

  llvm::IRBuilder<>& builder_;
  Loops& loops_;
  const Target& target_;
  std::vector<Pending> pending_;
  llvm::Value* zeros_ = nullptr;
};

void prefetch_to_second_level(llvm::IRBuilderBase& builder, llvm::Value* address);

}  // namespace canela::cpu
