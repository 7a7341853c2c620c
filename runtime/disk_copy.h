// Copies of weights that take memory only while they are read.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "canela/export.h"
#include "canela/tensor.h"

namespace canela::runtime {

/// Copies that are mapped from a nameless file in $TMPDIR, or else /var/tmp. A forked child shares
/// them. Nothing if that folder is not on a disk with room to spare.
CANELA_API std::optional<std::vector<Tensor>> copy_to_disk(std::span<const Tensor> tensors);

/// If the address lies in such a copy, takes its pages out of the process until they are next read.
void page_out(const void* address);

}  // namespace canela::runtime
