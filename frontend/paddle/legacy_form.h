#pragma once

#include <span>
#include <string_view>

#include "ir/op_info.h"

namespace canela::frontend {

/// One fact from the `legacy` entry of an op's definition.
struct LegacyNote {
  enum class Kind : std::uint8_t {
    rename,    // Files call the operand, attribute or result `name` by the name `other`.
    fallback,  // The attribute is `value` in a file that leaves it out.
    only,      // Files have an attribute that is supported where it is the number `value`.
    ignore,    // Files have an attribute that cannot change a result.
  };
  ir::OpKind op;
  Kind kind;
  std::string_view name;
  std::string_view other = {};
  ir::Attribute value = {};
};

/// In the order of their ops.
std::span<const LegacyNote> all_legacy_notes();

}  // namespace canela::frontend
