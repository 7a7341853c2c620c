// Moves between records in memory order and one vector for each field.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <vector>

namespace canela::cpu {

using Vectors = std::vector<llvm::Value*>;

/// `pieces`, end to end, hold one record of `stride` fields for each lane of the result.
llvm::Value* pick_field(llvm::IRBuilder<>& builder, const Vectors& pieces, int stride, int field);

/// One piece of the records whose `field` comes from `vector`, and which are otherwise zero.
llvm::Value* spread_field(llvm::IRBuilder<>& builder, llvm::Value* vector, int stride, int field,
                          int piece);

/// The records, in pieces as wide as the fields.
Vectors interleave(llvm::IRBuilder<>& builder, const Vectors& fields);

/// `count` lanes from `first` on. Those past the end of `vector` repeat its first lane.
llvm::Value* take_lanes(llvm::IRBuilder<>& builder, llvm::Value* vector, int first, int count);

}  // namespace canela::cpu
