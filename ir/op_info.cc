#include "ir/op_info.h"

#include <algorithm>

namespace canela::ir {

std::size_t OpInfo::declared_operands() const {
  const auto has_slot = [](const AttributeInfo& info) { return info.tensor_slot.has_value(); };
  return operands.size() - std::ranges::count_if(attributes, has_slot);
}

const OpInfo* find_op(std::string_view name) {
  const auto ops = all_ops();
  const auto found = std::ranges::find(ops, name, &OpInfo::name);
  return found == ops.end() ? nullptr : &*found;
}

}  // namespace canela::ir
