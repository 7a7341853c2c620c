// Files hold an attribute's numbers in any width. These give them the type that its op declares.
#pragma once

#include <cstdint>

#include "ir/attribute.h"

namespace canela::frontend {

/// Throws if `number` has a fraction, or does not fit an int64.
std::int64_t exact_integer(ir::Scalar number);
ir::Attribute number_attribute(ir::Scalar number, ir::AttributeType type);
ir::Attribute list_attribute(const ir::Scalars& numbers, ir::AttributeType type);

inline bool is_list(ir::AttributeType type) {
  using enum ir::AttributeType;
  return type == kInts || type == kFloats || type == kScalars || type == kDims;
}

}  // namespace canela::frontend
