#pragma once

#include "decomp/support/sliding.h"

namespace canela::decomp {

/// The gradient of a pool over a tensor of `shape`. `g` has a number for each window, which goes to
/// the element of it that `taken` gives in row-major order, or if that is null to all of them.
Value returned_to_windows(Value g, Value taken, const Shape& shape, std::size_t first,
                          const Slides& slides);

}  // namespace canela::decomp
