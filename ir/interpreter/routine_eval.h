#pragma once

#include <span>

#include "ir/graph.h"

namespace canela::ir {

/// `evaluate_into`, for a routine.
void evaluate_routine(const Tensor& result, const Operation& operation,
                      std::span<const Tensor> operands);

}  // namespace canela::ir
