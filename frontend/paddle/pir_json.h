// How PIR JSON spells ops, types and attributes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

#include "frontend/paddle/saved_program.h"
#include "ir/attribute.h"

namespace canela::frontend {

using Json = nlohmann::json;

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

/// Checks the file's header, and returns the program's top-level block.
const Json& main_block(const Json& root);
const Json& block_of(const Json& op, std::size_t region);
/// Calls `visit` on an op and the ops in its regions, in the pre-order that numbers their
/// positions.
void for_each_op(const Json& op, const std::function<void(const Json&)>& visit);
/// An op's name without its dialect. Empty if the JSON is not an op.
std::string op_name(const Json& op);

using Attributes = std::map<std::string_view, const Json*>;
Attributes attributes_of(const Json& op);
const Json& attribute_data(const Json& op, std::string_view name);
/// How many tensors a result holds: none if it is absent, several if it is a list.
std::size_t tensor_count(const Json& result);

// `op` must be a parameter, whose kind is "p".
const std::string& parameter_name(const Json& op);
/// Whether a parameter's data is saved with the model.
bool is_persistable(const Json& op);

TensorType read_tensor_type(const Json& type);

/// Converts an attribute of any numeric width. A null one, or an undefined dtype, is `monostate`.
ir::Attribute read_attribute(const Json& attribute, ir::AttributeType type);

}  // namespace canela::frontend
