// How PIR JSON spells types and attributes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "ir/attribute.h"

namespace canela::frontend {

using Json = nlohmann::json;

inline constexpr std::size_t kMaxJsonBytes = std::size_t{256} << 20;
inline constexpr int kMaxJsonDepth = 256;

Json parse_json(std::string_view text);

// Each throws an Error that says what was expected and what came.
const Json& member(const Json& object, const char* key);
const Json& element(const Json& array, std::size_t index);
const Json::array_t& as_array(const Json& json);
const std::string& as_string(const Json& json);
std::int64_t as_integer(const Json& json);

/// The "#" of an op, a type or an attribute.
inline const std::string& kind_of(const Json& json) { return as_string(member(json, "#")); }

struct TensorType {
  DType dtype;
  /// -1 is a size that only a call tells.
  ir::Ints sizes;
};
TensorType read_tensor_type(const Json& type);

/// Converts an attribute of any numeric width. A null one, or an undefined dtype, is `monostate`.
ir::Attribute read_attribute(const Json& attribute, ir::AttributeType type);

}  // namespace canela::frontend
