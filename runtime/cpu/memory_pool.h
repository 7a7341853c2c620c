#pragma once

#include <cstddef>
#include <memory>

namespace canela::runtime {

inline constexpr std::size_t kAlignment = 64;

/// Uninitialized memory, never null, that returns to the pool when its last owner drops it.
/// Throws an Error if the system has none.
std::shared_ptr<void> allocate(std::size_t bytes);

/// The bytes that the pool holds for reuse.
std::size_t idle_bytes();
/// Returns the idle blocks to the system.
void trim_idle();

}  // namespace canela::runtime
