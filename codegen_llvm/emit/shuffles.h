// Converts between records in memory order and one vector for each field (AoS and SoA).
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <vector>

namespace canela::cpu {

using Vectors = std::vector<llvm::Value*>;

/// One field of each record. `parts`, end to end, hold the records, of `stride` fields each.
llvm::Value* pick_field(llvm::IRBuilder<>& builder, const Vectors& pieces, int stride, int field);

/// One part of the records whose `field` comes from `vector`, and which are otherwise zero.
llvm::Value* spread_field(llvm::IRBuilder<>& builder, llvm::Value* vector, int stride, int field,
                          int piece);

/// The records that have these fields, in parts as wide as a field's vector.
Vectors interleave(llvm::IRBuilder<>& builder, const Vectors& fields);

/// `count` lanes from `first` on. Those past the end of `vector` repeat its first lane.
llvm::Value* take_lanes(llvm::IRBuilder<>& builder, llvm::Value* vector, int first, int count);

}  // namespace canela::cpu
