#pragma once

#include <span>

#include "ir/graph.h"

namespace canela::ir {

/// The part of `evaluate_into` that handles routines (`OpInfo::is_routine`).
void evaluate_routine(const Tensor& result, const Operation& operation,
                      std::span<const Tensor> operands);

}  // namespace canela::ir
