#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "runtime/cpu/memory_pool.h"

namespace canela::runtime {

/// A buffer that is in use from step `first` to step `last`.
struct Lifetime {
  std::size_t bytes;
  std::size_t first;
  std::size_t last;
};

struct ArenaLayout {
  std::vector<std::size_t> offsets;
  std::size_t bytes = 0;
};

/// Aligned offsets at which buffers overlap only if their lifetimes do not.
ArenaLayout lay_out_arena(std::span<const Lifetime> buffers, std::size_t alignment = kAlignment);

std::size_t round_up_to_alignment(std::size_t bytes, std::size_t alignment = kAlignment);

}  // namespace canela::runtime
