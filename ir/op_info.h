#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "ir/attribute.h"
#include "ir/op_kind.gen.h"

namespace canela::ir {

/// An operand or a result.
struct SlotInfo {
  enum class Arity : std::uint8_t { one, optional, variadic };
  std::string_view name;
  Arity arity;
};

struct AttributeInfo {
  std::string_view name;
  AttributeType type;
  bool is_optional;
  /// The operand slot that is used when the attribute arrives as a tensor, or a list of tensors.
  std::optional<std::size_t> tensor_slot;
  std::optional<Attribute> default_value;
};

/// The dtypes that an elementwise primitive takes.
enum class Domain : std::uint8_t { any, floats, numbers, integers, bits };

/// A primitive whose operands and result have one shape.
struct ElementwiseInfo {
  Domain domain;
  /// Rough time for one element, in additions.
  int cost;
  bool gives_bool;
};

/// One entry of the op definitions.
struct OpInfo {
  OpKind kind;
  std::string_view name;
  bool is_primitive;
  /// The declared operands, then a variadic slot for each attribute that may be a tensor.
  std::vector<SlotInfo> operands;
  std::vector<AttributeInfo> attributes;
  std::vector<SlotInfo> results;
  std::size_t regions;
  /// Control flow, or an op on a tensor array. Such an op has no decomposition rule.
  bool is_flow;
  /// A primitive with hand-written code in each back end, which runs as a kernel of its own.
  bool is_routine;
  std::optional<ElementwiseInfo> elementwise;

  /// How many of `operands` are not attributes.
  std::size_t declared_operands() const;
};

/// Indexed by OpKind.
std::span<const OpInfo> all_ops();
inline const OpInfo& info_of(OpKind kind) { return all_ops()[static_cast<std::size_t>(kind)]; }

/// Null if no op has this name.
const OpInfo* find_op(std::string_view name);

}  // namespace canela::ir
