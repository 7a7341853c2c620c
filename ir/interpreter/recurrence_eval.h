// The meaning of `prim.recur` and `prim.recur_back`, written to be plainly right rather than fast.
#pragma once

#include <span>

#include "canela/tensor.h"
#include "ir/cell.h"

namespace canela::ir {

void evaluate_recur(const Tensor& result, std::span<const Tensor> operands, Cell cell);
void evaluate_recur_back(const Tensor& result, std::span<const Tensor> operands, Cell cell);

}  // namespace canela::ir
