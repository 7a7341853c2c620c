#pragma once

#include <cstddef>
#include <vector>

#include "canela/export.h"
#include "ir/graph.h"

namespace canela::ir {

/// Throws unless the op's operands, attributes and regions are those of its definition.
void check_schema(const Operation& operation, const Graph& graph);
void check_result_counts(const OpInfo& info, const std::vector<std::size_t>& counts);

/// The name of the type in the op definitions.
CANELA_API std::string_view type_name(AttributeType type);

/// The sizes in an op's attributes of type `dim` and `dims`.
Shape sizes_named_by(const Operation& operation);

/// A primitive whose every element is one of its operand's, or padding, at a position that follows
/// from the indices alone.
bool is_view_primitive(const Operation& operation);

}  // namespace canela::ir
