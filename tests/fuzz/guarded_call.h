#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "canela/executable.h"

namespace canela::fuzz {

/// A tensor cannot touch an unmapped page at both ends.
enum class Guard : std::uint8_t { before, after };

/// Runs `run_into` on read-only inputs and on outputs like `expected`, each against a page that
/// faults, and throws if it writes to their other side.
std::vector<Tensor> run_guarded(const Executable& executable, std::span<const Tensor> inputs,
                                std::span<const Tensor> expected, Guard guard);

/// Describes the first element that differs by more than `tolerance`. Empty if none does.
std::string difference(const Tensor& actual, const Tensor& expected, double tolerance);

}  // namespace canela::fuzz
