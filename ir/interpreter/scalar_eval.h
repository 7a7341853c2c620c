// The meaning of the elementwise primitives, on one element.
//
// An integer or a bool is held as an int64, and any float as a double with a value of its dtype.
#pragma once

#include <cstdint>
#include <span>

#include "ir/attribute.h"
#include "ir/op_info.h"

namespace canela::ir {

/// Converts `value` as `prim.cast` does.
Scalar convert(Scalar value, DType to);

/// Evaluates an elementwise primitive other than `cast`, `check` and `select`. Throws on an integer
/// division by zero.
Scalar apply(OpKind kind, DType operand_dtype, std::span<const Scalar> operands);

/// `position` counts elements in row-major order.
CANELA_API Scalar load(const Tensor& tensor, std::int64_t position);
/// Converts `value` to the tensor's dtype.
CANELA_API void store(const Tensor& tensor, std::int64_t position, Scalar value);

}  // namespace canela::ir
