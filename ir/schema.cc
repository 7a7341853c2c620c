#include "ir/schema.h"

#include <array>

#include "ir/error.h"

namespace canela::ir {
namespace {

void check_count(const OpInfo& info, std::string_view noun, std::size_t expected, std::size_t got) {
  if (got != expected) fail("{}: expected {} {}, got {}", info.name, expected, noun, got);
}

void check_arity(const OpInfo& info, const SlotInfo& slot, std::size_t count) {
  if (count == 1 || slot.arity == SlotInfo::Arity::variadic) return;
  if (count == 0 && slot.arity == SlotInfo::Arity::optional) return;
  fail("{}: expected one value for '{}', got {}", info.name, slot.name, count);
}

}  // namespace

std::string_view type_name(AttributeType type) {
  static constexpr auto kNames =
      std::to_array<std::string_view>({"bool", "int", "float", "string", "dtype", "scalar", "ints",
                                       "floats", "scalars", "dim", "dims", "data"});
  return kNames.at(static_cast<std::size_t>(type));
}

void check_schema(const Operation& operation, const Graph& graph) {
  const OpInfo& info = operation.info();
  check_count(info, "operands", info.operands.size(), operation.operands.size());
  check_count(info, "attributes", info.attributes.size(), operation.attributes.size());
  check_count(info, "regions", info.regions, operation.regions.size());

  for (std::size_t i = 0; i < info.operands.size(); ++i) {
    check_arity(info, info.operands[i], operation.operands[i].size());
    for (const Value value : operation.operands[i]) {
      if (!value || &value.graph() != &graph) {
        fail("{}: '{}' is not a value of this program", info.name, info.operands[i].name);
      }
    }
  }
  for (std::size_t i = 0; i < info.attributes.size(); ++i) {
    const AttributeInfo& expected = info.attributes[i];
    const Attribute& attribute = operation.attributes[i];
    const bool as_tensor =
        expected.tensor_slot && !operation.operands[*expected.tensor_slot].empty();
    if (std::holds_alternative<std::monostate>(attribute)) {
      if (as_tensor || expected.is_optional) continue;
      fail("{}: the attribute '{}' is missing", info.name, expected.name);
    }
    if (as_tensor) fail("{}: '{}' is both an attribute and a tensor", info.name, expected.name);
    if (!holds_type(attribute, expected.type)) {
      fail("{}: attribute '{}': expected {}, got {}", info.name, expected.name,
           type_name(expected.type), type_name(static_cast<AttributeType>(attribute.index() - 1)));
    }
  }
}

void check_result_counts(const OpInfo& info, const std::vector<std::size_t>& counts) {
  check_count(info, "results", info.results.size(), counts.size());
  for (std::size_t i = 0; i < counts.size(); ++i) check_arity(info, info.results[i], counts[i]);
}

Shape sizes_named_by(const Operation& operation) {
  Shape sizes;
  for (const Attribute& attribute : operation.attributes) {
    if (const auto* size = std::get_if<Dim>(&attribute)) sizes.push_back(*size);
    if (const auto* shape = std::get_if<Shape>(&attribute))
      sizes.insert(sizes.end(), shape->begin(), shape->end());
  }
  return sizes;
}

bool is_view_primitive(const Operation& operation) {
  using enum OpKind;
  const OpKind kind = operation.kind;
  return kind == prim_broadcast || kind == prim_reshape || kind == prim_transpose ||
         kind == prim_slice || kind == prim_window;
}

}  // namespace canela::ir
