#include "frontend/pir_json.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "ir/error.h"
#include "ir/type.h"

namespace canela::frontend {
namespace {

using ir::Scalar;

// The parser has no limit of its own, and would build the whole tree first.
void check_depth(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > kMaxJsonDepth) {
      fail("the JSON is nested more than {} levels deep", kMaxJsonDepth);
    }
  }
}

DType element_type(std::string_view kind) {
  static constexpr auto kElements = std::to_array<std::pair<std::string_view, DType>>({
      {"0.t_bool", boolean},
      {"0.t_i8", i8},
      {"0.t_i16", i16},
      {"0.t_i32", i32},
      {"0.t_i64", i64},
      {"0.t_ui8", u8},
      {"0.t_f16", f16},
      {"0.t_bf16", bf16},
      {"0.t_f32", f32},
      {"0.t_f64", f64},
  });
  for (const auto& [name, dtype] : kElements) {
    if (name == kind) return dtype;
  }
  unsupported("the element type '{}' is not supported", kind);
}

double non_finite(const std::string& name) {
  if (name == "NaN" || name == "NAN") return std::numeric_limits<double>::quiet_NaN();
  if (name == "INF") return std::numeric_limits<double>::infinity();
  if (name == "-INF") return -std::numeric_limits<double>::infinity();
  fail("expected NaN, INF or -INF, got '{}'", name);
}

Scalar bare_number(const Json& json) {
  if (json.is_boolean()) return std::int64_t{json.get<bool>()};
  if (json.is_number_integer()) return as_integer(json);
  if (json.is_number_float()) return json.get<double>();
  // Paddle writes a non-finite Scalar as null, which loses its value.
  if (json.is_null()) unsupported("a number was saved without its value");
  fail("expected a number, got {}", json.type_name());
}

Scalar read_scalar(const Json& json) {
  if (!json.is_object()) return bare_number(json);
  if (json.contains("VD")) return non_finite(as_string(json["VD"]));
  const std::string& kind = kind_of(json);
  if (kind == "0.a_c64" || kind == "0.a_c128") unsupported("complex numbers are not supported");
  const Json& data = member(json, "D");
  if (kind == "1.a_scalar") {
    if (as_string(element(data, 0)).starts_with("complex")) {
      unsupported("complex numbers are not supported");
    }
    return bare_number(element(data, 1));
  }
  const Scalar value = bare_number(data);
  return kind == "0.a_f32" || kind == "0.a_f64" ? ir::as_double(value) : value;
}

std::int64_t read_int(const Json& json) {
  const Scalar value = read_scalar(json);
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return *integer;
  const double real = std::get<double>(value);
  if (std::trunc(real) != real || std::abs(real) >= 0x1p63) {
    fail("expected an integer, got {}", real);
  }
  return static_cast<std::int64_t>(real);
}

double read_float(const Json& json) { return ir::as_double(read_scalar(json)); }

template <class List, class Read>
List read_list(const Json& attribute, Read read) {
  List list;
  for (const Json& item : as_array(member(attribute, "D"))) list.emplace_back(read(item));
  return list;
}

ir::Attribute read_dtype(const Json& attribute) {
  const std::string& name = as_string(member(attribute, "D"));
  if (name.starts_with("Undefined")) return {};
  if (const auto dtype = ir::dtype_named(name)) return *dtype;
  unsupported("the dtype '{}' is not supported", name);
}

}  // namespace

Json parse_json(std::string_view text) {
  if (text.size() > kMaxJsonBytes) {
    fail("expected at most {} MB of JSON, got {} bytes", kMaxJsonBytes >> 20, text.size());
  }
  check_depth(text);
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    // The message quotes the token, which may be long and need not be text.
    const std::string_view message = error.what();
    const std::string_view cause = message.substr(message.find(' ') + 1);
    fail("not valid JSON: {:.200}", cause.substr(0, cause.find("; last read")));
  }
}

const Json& member(const Json& object, const char* key) {
  if (!object.is_object()) fail("expected an object with '{}', got {}", key, object.type_name());
  const auto found = object.find(key);
  if (found == object.end()) fail("the key '{}' is missing", key);
  return *found;
}

const Json& element(const Json& array, std::size_t index) {
  const Json::array_t& items = as_array(array);
  if (index >= items.size()) fail("expected at least {} items, got {}", index + 1, items.size());
  return items[index];
}

const Json::array_t& as_array(const Json& json) {
  if (!json.is_array()) fail("expected an array, got {}", json.type_name());
  return json.get_ref<const Json::array_t&>();
}

const std::string& as_string(const Json& json) {
  if (!json.is_string()) fail("expected a string, got {}", json.type_name());
  return json.get_ref<const std::string&>();
}

std::int64_t as_integer(const Json& json) {
  if (!json.is_number()) fail("expected an integer, got {}", json.type_name());
  if (json.is_number_float() ||
      (json.is_number_unsigned() && !std::in_range<std::int64_t>(json.get<std::uint64_t>()))) {
    fail("expected an integer that fits 64 bits, got {}", json.dump());
  }
  return json.get<std::int64_t>();
}

TensorType read_tensor_type(const Json& type) {
  if (kind_of(type) != "0.t_dtensor") unsupported("the type '{}' is not supported", kind_of(type));
  const Json& data = member(type, "D");
  TensorType result{element_type(kind_of(element(data, 0))), {}};
  for (const Json& size : as_array(element(data, 1))) result.sizes.push_back(as_integer(size));
  return result;
}

ir::Attribute read_attribute(const Json& attribute, ir::AttributeType type) {
  using enum ir::AttributeType;
  if (kind_of(attribute) == "NULL") return {};
  switch (type) {
    case kBool:
      return read_int(attribute) != 0;
    case kInt:
      return read_int(attribute);
    case kFloat:
      return read_float(attribute);
    case kString:
      return as_string(member(attribute, "D"));
    case kDType:
      return read_dtype(attribute);
    case kScalar:
      return read_scalar(attribute);
    case kInts:
      return read_list<ir::Ints>(attribute, read_int);
    case kFloats:
      return read_list<ir::Floats>(attribute, read_float);
    case kScalars:
      return read_list<ir::Scalars>(attribute, read_scalar);
    case kDim:
      return ir::Dim(read_int(attribute));
    case kDims:
      return read_list<ir::Shape>(attribute, read_int);
    case kData:
      break;
  }
  unsupported("a tensor held in an attribute is not supported");
}

}  // namespace canela::frontend
