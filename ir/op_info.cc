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

std::optional<PaddleOp> find_paddle_op(std::string_view name) {
  const bool in_place = name.ends_with('_');
  if (in_place) name.remove_suffix(1);
  for (const OpInfo& info : all_ops()) {
    const bool named = std::ranges::find(info.paddle_names, name) != info.paddle_names.end();
    if (named && (!in_place || !info.inplace.empty())) return PaddleOp{&info, in_place};
  }
  return std::nullopt;
}

}  // namespace canela::ir
