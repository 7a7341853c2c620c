// Convolution and transposed convolution, channels-last. Each is the other's data gradient.
#pragma once

#include "decomp/support/sliding.h"

namespace canela::decomp {

/// From x `[N, lengths..., G * C]` and a filter `[G, O, C, sizes...]` to `[N, counts..., G * O]`.
Value convolved(Value x, Value filter, const Slides& slides);

/// From y `[N, counts..., G * O]` and the same filter back to `[N, lengths..., G * C]`.
Value convolved_back(Value y, Value filter, const Slides& slides, const Shape& lengths);

}  // namespace canela::decomp
