#include "ir/interpreter/scalar_eval.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "ir/dtype_traits.h"
#include "ir/error.h"

namespace canela::ir {
namespace {

using enum OpKind;

// Rounds to nearest, halves to even.
std::uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (std::isnan(value)) return (bits >> 16) | 0x40;
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

float from_bfloat16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

// Converts an integer directly, since going through a double would round twice.
float as_float(Scalar scalar) {
  return std::visit([](auto value) { return static_cast<float>(value); }, scalar);
}

template <class Integer>
std::int64_t truncate(double value) {
  constexpr Integer kLowest = std::numeric_limits<Integer>::min();
  constexpr auto kBound = -static_cast<double>(kLowest);
  return value >= -kBound && value < kBound ? static_cast<Integer>(value) : kLowest;
}

std::int64_t wrap(std::int64_t value, DType dtype) {
  const int unused_bits = 64 - traits_of(dtype).bits;
  return is_unsigned(dtype) ? value & (~std::uint64_t{0} >> unused_bits)
                            : (value << unused_bits) >> unused_bits;
}

template <class T>
Scalar order(OpKind kind, T x, T y) {
  switch (kind) {
    case prim_max:
      return y > x || std::isnan(y) ? y : x;
    case prim_min:
      return y < x || std::isnan(y) ? y : x;
    case prim_eq:
      return std::int64_t{x == y};
    case prim_ne:
      return std::int64_t{x != y};
    case prim_lt:
      return std::int64_t{x < y};
    case prim_le:
      return std::int64_t{x <= y};
    default:
      internal_error("{} has no meaning for these elements", info_of(kind).name);
  }
}

// clang-format off
Scalar on_floats(OpKind kind, double x, double y) {
  switch (kind) {
    case prim_neg: return -x;
    case prim_abs: return std::fabs(x);
    case prim_floor: return std::floor(x);
    case prim_ceil: return std::ceil(x);
    case prim_trunc: return std::trunc(x);
    case prim_rint: return std::rint(x);
    case prim_sqrt: return std::sqrt(x);
    case prim_exp: return std::exp(x);
    case prim_expm1: return std::expm1(x);
    case prim_log: return std::log(x);
    case prim_log1p: return std::log1p(x);
    case prim_sigmoid: return 1 / (1 + std::exp(-x));
    case prim_erf: return std::erf(x);
    case prim_sin: return std::sin(x);
    case prim_cos: return std::cos(x);
    case prim_tan: return std::tan(x);
    case prim_asin: return std::asin(x);
    case prim_acos: return std::acos(x);
    case prim_sinh: return std::sinh(x);
    case prim_cosh: return std::cosh(x);
    case prim_tanh: return std::tanh(x);
    case prim_add: return x + y;
    case prim_sub: return x - y;
    case prim_mul: return x * y;
    case prim_div: return x / y;
    case prim_rem: return std::fmod(x, y);
    case prim_pow: return std::pow(x, y);
    case prim_atan2: return std::atan2(x, y);
    case prim_copysign: return std::copysign(x, y);
    default: return order(kind, x, y);
  }
}

Scalar on_integers(OpKind kind, DType dtype, std::int64_t x, std::int64_t y) {
  if ((kind == prim_div || kind == prim_rem) && y == 0) fail("integer division by zero");
  // Unsigned arithmetic wraps.
  const auto a = static_cast<std::uint64_t>(x);
  const auto b = static_cast<std::uint64_t>(y);
  const auto negated = static_cast<std::int64_t>(-a);
  switch (kind) {
    case prim_neg: return negated;
    case prim_abs: return x < 0 ? negated : x;
    case prim_add: return static_cast<std::int64_t>(a + b);
    case prim_sub: return static_cast<std::int64_t>(a - b);
    case prim_mul: return static_cast<std::int64_t>(a * b);
    case prim_div: return y == -1 ? negated : x / y;
    case prim_rem: return y == -1 ? 0 : x % y;
    case prim_bit_not: return dtype == boolean ? x ^ 1 : ~x;
    case prim_bit_and: return x & y;
    case prim_bit_or: return x | y;
    case prim_bit_xor: return x ^ y;
    case prim_shift_left: return static_cast<std::int64_t>(a << (b % (8 * size_of(dtype))));
    case prim_shift_right: return x >> (b % (8 * size_of(dtype)));
    default: return order(kind, x, y);
  }
}
// clang-format on

// The caller's memory need not be aligned.
template <class T>
T read(const Tensor& tensor, std::int64_t position) {
  T value;
  std::memcpy(&value, tensor.data<std::byte>() + (position * sizeof(T)), sizeof(T));
  return value;
}

template <class T>
void write(const Tensor& tensor, std::int64_t position, T value) {
  std::memcpy(tensor.data<std::byte>() + (position * sizeof(T)), &value, sizeof(T));
}

}  // namespace

Scalar convert(Scalar value, DType to) {
  switch (to) {
    case boolean:
      return std::int64_t{as_double(value) != 0};
    case f16:
      return static_cast<double>(static_cast<_Float16>(as_float(value)));
    case bf16:
      return double{from_bfloat16(to_bfloat16(as_float(value)))};
    case f32:
      return double{as_float(value)};
    case f64:
      return as_double(value);
    default:
      break;
  }
  if (const auto* real = std::get_if<double>(&value)) {
    return to == i64 ? truncate<std::int64_t>(*real) : wrap(truncate<std::int32_t>(*real), to);
  }
  return wrap(std::get<std::int64_t>(value), to);
}

// A double has over twice the digits of a float, so the arithmetic rounds as if done in float32.
Scalar apply(OpKind kind, DType operand_dtype, std::span<const Scalar> operands) {
  const Scalar x = operands.front();
  const Scalar y = operands.back();
  const Scalar result =
      is_float(operand_dtype)
          ? on_floats(kind, as_double(x), as_double(y))
          : on_integers(kind, operand_dtype, std::get<std::int64_t>(x), std::get<std::int64_t>(y));
  return info_of(kind).elementwise->gives_bool ? result : convert(result, operand_dtype);
}

Scalar load(const Tensor& tensor, std::int64_t position) {
  switch (tensor.dtype()) {
    case boolean:
      return std::int64_t{read<std::uint8_t>(tensor, position) != 0};
    case u8:
      return std::int64_t{read<std::uint8_t>(tensor, position)};
    case i8:
      return std::int64_t{read<std::int8_t>(tensor, position)};
    case i16:
      return std::int64_t{read<std::int16_t>(tensor, position)};
    case i32:
      return std::int64_t{read<std::int32_t>(tensor, position)};
    case i64:
      return read<std::int64_t>(tensor, position);
    case f16:
      return static_cast<double>(read<_Float16>(tensor, position));
    case bf16:
      return double{from_bfloat16(read<std::uint16_t>(tensor, position))};
    case f32:
      return double{read<float>(tensor, position)};
    case f64:
      break;
  }
  return read<double>(tensor, position);
}

void store(const Tensor& tensor, std::int64_t position, Scalar value) {
  const auto integer = [&] { return std::get<std::int64_t>(convert(value, tensor.dtype())); };
  switch (tensor.dtype()) {
    case boolean:
    case u8:
    case i8:
      return write(tensor, position, static_cast<std::uint8_t>(integer()));
    case i16:
      return write(tensor, position, static_cast<std::int16_t>(integer()));
    case i32:
      return write(tensor, position, static_cast<std::int32_t>(integer()));
    case i64:
      return write(tensor, position, integer());
    case f16:
      return write(tensor, position, static_cast<_Float16>(as_float(value)));
    case bf16:
      return write(tensor, position, to_bfloat16(as_float(value)));
    case f32:
      return write(tensor, position, as_float(value));
    case f64:
      return write(tensor, position, as_double(value));
  }
}

}  // namespace canela::ir
