// Elements and their arithmetic, spelled in CUDA C++. Operands are names or calls.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "canela/dtype.h"
#include "ir/attribute.h"
#include "ir/op_kind.gen.h"

namespace canela::cuda {

std::string_view register_type(DType dtype);
std::string_view memory_type(DType dtype);
std::string from_memory(const std::string& element, DType dtype);
/// `value` has the dtype `from`.
std::string to_memory(const std::string& value, DType from, DType to);

std::string literal(ir::Scalar value, DType dtype);
std::string converted(const std::string& value, DType from, DType to);
/// Any elementwise primitive but a cast. `dtype` is that of its last operand.
std::string applied(ir::OpKind op, DType dtype, std::span<const std::string> operands);

}  // namespace canela::cuda
