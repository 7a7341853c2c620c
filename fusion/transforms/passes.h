// The transforms that a pipeline runs as passes. Each has a source file of its own.
#pragma once

#include <vector>

#include "fusion/kernel/kernel.h"

namespace canela::fusion {

/// Cuts loops where a concat changes operand, so that each part needs no select and no mask.
/// Parts of a short row become stages of one nest; others become nests of their own.
std::vector<Nest> partition_loops(KernelProgram& program, Nest nest);

/// In a chain that is attention, takes the keys in blocks of about this size, and skips those
/// blocks that a mask hides.
void make_softmax_online(KernelProgram& program, std::int64_t block_size);

/// Horizontal fusion: joins independent kernels into one of many nests, where that keeps no large
/// temporary for longer. So an optimizer's step is a few kernels, however many weights it has.
void batch_kernels(KernelProgram& program);

/// Where a temporary is copied whole to or from a part of another buffer, puts it there and drops
/// the copy. No kernel may move afterwards, since buffers that share memory keep their own ids.
/// Parts stay apart if they would lie in runs of fewer than `shortest_run` elements.
void place_parts(KernelProgram& program, double shortest_run);

/// Lets a scatter work in the memory of its operand, where nothing reads that afterwards. The
/// operand is a temporary, or an input that the result is written back to.
void scatter_in_place(KernelProgram& program);

/// Sets `Buffer::is_in_place` on the values to write back that the last kernel can store straight
/// into their inputs. That kernel must be unable to fail, or an input could be left half updated.
void update_in_place(KernelProgram& program);

}  // namespace canela::fusion
