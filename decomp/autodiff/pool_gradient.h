#pragma once

#include "decomp/support/sliding.h"

namespace canela::decomp {

/// The gradient of a pool over a tensor of `shape`. Each window's cotangent in `g` goes to the
/// element whose row-major number is in `taken` (max), or to all of them if `taken` is null (sum).
Value returned_to_windows(Value g, Value taken, const Shape& shape, std::size_t first,
                          const Slides& slides);

}  // namespace canela::decomp
