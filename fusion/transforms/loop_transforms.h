// Changes to a nest's loops that keep what it computes.
#pragma once

#include <functional>

#include "fusion/kernel/kernel.h"

namespace canela::fusion {

void substitute(KernelProgram& program, Stage& stage, const ir::Substitution& substitution);
void rewrite_values(Stage& stage, Rewriter::Rule rule);
/// Changes the address of every load and store of one buffer.
void move_accesses(KernelProgram& program, Nest& nest, BufferId id,
                   const std::function<Dim(const Dim&)>& moved);
/// Every address, index and condition.
std::vector<Dim> dims_of(const Stage& stage);

/// Replaces `index` by `value`, and in the list of loops that holds it by `indices`.
void replace_index(KernelProgram& program, Nest& nest, const Dim& index, const Dim& value,
                   const std::vector<Dim>& indices);

/// Splits `index` into an outer index and an inner one of `inner_extent`, if that divides its
/// extent and leaves two real loops. Returns what replaced it.
std::optional<Dim> split_index(KernelProgram& program, Nest& nest, const Dim& index,
                               const Dim& inner_extent);

/// Splits loops until no index is divided by a factor of its extent, as reshapes leave them.
void remove_divisions(KernelProgram& program, Nest& nest);

/// Merges neighbouring loops that every access walks as one.
void coalesce(KernelProgram& program, Nest& nest);

/// Keeps only `tile` as the tile. The other tile indices become outer loops of every stage. The
/// nest must not reduce.
void narrow_tile(Nest& nest, const std::vector<Dim>& tile);

/// Whether a nest whose buffers are localized may still narrow its tile: it has no loops, and
/// nothing that is private to the tile it has now.
bool is_pointwise(const KernelProgram& program, const Nest& nest);

/// Whether the nest is one reducing stage, followed only by stages without loops.
bool is_splittable(const Nest& nest);

/// Cuts `loop` of a splittable nest into chunks that become tiles, and returns the nest that
/// combines their partial results and runs the trailing stages.
Nest split_reduction(KernelProgram& program, Nest& nest, const Dim& loop, const Dim& chunk_size);

}  // namespace canela::fusion
