#pragma once

#include <cstdint>

#include "ir/error.h"

namespace canela::ir {

inline std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("a size overflows 64 bits: {} + {}", a, b);
  return sum;
}

inline std::int64_t checked_mul(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("a size overflows 64 bits: {} * {}", a, b);
  return product;
}

/// Rounds towards minus infinity. A divisor below one counts as one, so that this never traps.
inline std::int64_t floored_quotient(std::int64_t a, std::int64_t divisor) {
  if (divisor <= 1) return a;
  return (a / divisor) - (a % divisor < 0 ? 1 : 0);
}

}  // namespace canela::ir
