#include "codegen_cuda/emit/scalars.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <limits>

#include "ir/dtype_traits.h"
#include "ir/op_info.h"

namespace canela::cuda {
namespace {

using ir::OpKind;
using enum OpKind;

std::string_view half_name(DType dtype) { return dtype == f16 ? "half" : "bfloat"; }

std::string rounded(const std::string& value, DType dtype) {
  return ir::is_half(dtype) ? fmt::format("round_to_{}({})", half_name(dtype), value) : value;
}

std::string as_type(const std::string& value, DType dtype) {
  return fmt::format("static_cast<{}>({})", register_type(dtype), value);
}

// The op's infix operator in C, or empty if it has none.
// clang-format off
std::string_view symbol_of(OpKind op) {
  switch (op) {
    case prim_add: return "+";
    case prim_sub: return "-";
    case prim_mul: return "*";
    case prim_div: return "/";
    case prim_bit_and: return "&";
    case prim_bit_or: return "|";
    case prim_bit_xor: return "^";
    case prim_eq: return "==";
    case prim_ne: return "!=";
    case prim_lt: return "<";
    case prim_le: return "<=";
    default: return "";
  }
}
// clang-format on

std::string on_floats(OpKind op, DType dtype, std::span<const std::string> operands) {
  const std::string& x = operands.front();
  const std::string_view suffix = dtype == f64 ? "" : "f";
  if (op == prim_neg) return fmt::format("-({})", x);
  if (op == prim_abs) return fmt::format("fabs{}({})", suffix, x);
  if (op == prim_sigmoid) return rounded(fmt::format("1 / (1 + exp{}(-({})))", suffix, x), dtype);
  if (!symbol_of(op).empty()) {
    return rounded(fmt::format("{} {} {}", x, symbol_of(op), operands.back()), dtype);
  }
  // The other primitives have the names of C's functions.
  const std::string_view name = ir::info_of(op).name;
  const std::string_view function = op == prim_rem ? "fmod" : name.substr(name.find('.') + 1);
  return rounded(fmt::format("{}{}({})", function, suffix, fmt::join(operands, ", ")), dtype);
}

std::string on_integers(OpKind op, DType dtype, const std::string& x, const std::string& y) {
  switch (op) {
    case prim_neg:
      return as_type(fmt::format("0 - wrap({})", x), dtype);
    case prim_abs:
      return as_type(fmt::format("{0} < 0 ? 0 - wrap({0}) : wrap({0})", x), dtype);
    case prim_bit_not:
      return dtype == boolean ? "!" + x : as_type("~" + x, dtype);
    case prim_div:
      return fmt::format("divided<{}>({}, {})", register_type(dtype), x, y);
    case prim_rem:
      return fmt::format("left_over<{}>({}, {})", register_type(dtype), x, y);
    case prim_shift_left:
      return as_type(fmt::format("wrap({}) << ({} & {})", x, y, 8 * size_of(dtype) - 1), dtype);
    case prim_shift_right:
      return as_type(fmt::format("{} >> ({} & {})", x, y, 8 * size_of(dtype) - 1), dtype);
    case prim_add:
    case prim_sub:
    case prim_mul:
      return as_type(fmt::format("wrap({}) {} wrap({})", x, symbol_of(op), y), dtype);
    default:
      return fmt::format("{} {} {}", x, symbol_of(op), y);
  }
}

}  // namespace

// clang-format off
std::string_view register_type(DType dtype) {
  switch (dtype) {
    case boolean: return "bool";
    case u8: return "unsigned char";
    case i8: return "signed char";
    case i16: return "short";
    case i32: return "int";
    case i64: return "long long";
    case f64: return "double";
    default: return "float";
  }
}
// clang-format on

std::string_view memory_type(DType dtype) {
  return ir::is_half(dtype) ? "unsigned short" : register_type(dtype == boolean ? u8 : dtype);
}

std::string from_memory(const std::string& element, DType dtype) {
  if (ir::is_half(dtype)) return fmt::format("{}_to_float({})", half_name(dtype), element);
  return dtype == boolean ? fmt::format("({} != 0)", element) : element;
}

std::string to_memory(const std::string& value, DType from, DType to) {
  if (!ir::is_half(to)) return converted(value, from, to);
  return fmt::format("float_to_{}({})", half_name(to), converted(value, from, f32));
}

std::string literal(ir::Scalar value, DType dtype) {
  if (dtype == boolean) return ir::as_double(value) != 0 ? "true" : "false";
  if (!ir::is_float(dtype)) {
    const std::int64_t integer = std::get<std::int64_t>(value);
    if (integer == std::numeric_limits<std::int64_t>::min()) return "(-0x7fffffffffffffffLL - 1)";
    if (dtype == i64) return fmt::format("{}LL", integer);
    return as_type(fmt::to_string(integer), dtype);
  }
  const double real = ir::as_double(value);
  const auto single = static_cast<float>(real);
  if (std::isfinite(real)) {
    return dtype == f64 ? fmt::format("{:#}", real) : fmt::format("{:#}f", single);
  }
  const std::string special =
      fmt::format("__uint_as_float({:#x})", std::bit_cast<std::uint32_t>(single));
  return dtype == f64 ? as_type(special, f64) : special;
}

std::string converted(const std::string& value, DType from, DType to) {
  if (from == to) return value;
  if (to == boolean) return fmt::format("({} != 0)", value);
  if (ir::is_float(from) && !ir::is_float(to)) {
    const DType whole = to == i64 ? i64 : i32;
    return converted(fmt::format("truncated<{}>({})", register_type(whole), value), whole, to);
  }
  return rounded(register_type(from) == register_type(to) ? value : as_type(value, to), to);
}

std::string applied(OpKind op, DType dtype, std::span<const std::string> operands) {
  const std::string& x = operands.front();
  const std::string& y = operands.back();
  if (op == prim_select) return fmt::format("{} ? {} : {}", x, operands[1], y);
  if (op == prim_max || op == prim_min) {
    return fmt::format("{}({}, {})", op == prim_max ? "larger" : "smaller", x, y);
  }
  if (ir::info_of(op).elementwise->gives_bool) return fmt::format("{} {} {}", x, symbol_of(op), y);
  return ir::is_float(dtype) ? on_floats(op, dtype, operands) : on_integers(op, dtype, x, y);
}

}  // namespace canela::cuda
