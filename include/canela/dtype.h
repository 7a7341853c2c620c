#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "canela/export.h"

namespace canela {

/// Element types. A `boolean` takes one byte.
enum class DType : std::uint8_t { boolean, i8, i16, i32, i64, u8, f16, bf16, f32, f64 };
using enum DType;

/// Paddle's and NumPy's spelling, such as "float32".
CANELA_API std::string_view name_of(DType dtype);

/// Bytes in one element.
CANELA_API std::size_t size_of(DType dtype);

}  // namespace canela
