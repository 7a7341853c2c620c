#pragma once

#include <cstdint>

#include "tests/fuzz/random_graph.h"

namespace canela::fuzz {

/// One whole convolution or pool as a user writes it, in composite ops, with what fuses into it and
/// perhaps its gradients. Its few channels and short rows put the lanes of a vector along the
/// image, across the padding, which graphs of primitives seldom do.
RandomGraph random_layer(std::uint64_t seed);

}  // namespace canela::fuzz
