#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "canela/tensor.h"
#include "ir/graph.h"

namespace canela::frontend {

/// The operand that a random op has in Canela and not in Paddle.
inline constexpr std::string_view kKeyOperand = "random_key";
/// The name of the last input of a program that draws random numbers.
inline constexpr std::string_view kSeedInput = "random seed";

/// Reads Paddle's PIR JSON into composite ops, each with its place in the block as its origin.
///
/// Data and parameter ops become inputs, in order, but for those named in `constants`. Throws
/// Unsupported for a valid op that has no translation, and Error for anything malformed.
std::shared_ptr<ir::Graph> read_pir(std::string_view text,
                                    const std::map<std::string, Tensor>& constants = {});

}  // namespace canela::frontend
