#include "decomp/rule_call.h"

#include <algorithm>

#include "ir/schema.h"

namespace canela::decomp {

std::vector<Values> RuleCall::run() {
  ir::check_schema(operation_, graph_);
  Values values = dispatch();
  for (Value& value : values) {
    if (value && rounded_to_ && is_float(value.dtype())) value = as(value, *rounded_to_);
  }

  // A rule returns one flat list. The op's variadic result slots take equal shares of it.
  const auto& results = operation_.info().results;
  const auto lists =
      std::ranges::count(results, ir::SlotInfo::Arity::variadic, &ir::SlotInfo::arity);
  std::vector<Values> slots(results.size());
  auto next = values.begin();
  for (std::size_t i = 0; i < slots.size() && next != values.end(); ++i) {
    const bool is_list = results[i].arity == ir::SlotInfo::Arity::variadic;
    const auto count = is_list ? (std::ssize(values) - std::ssize(slots) + lists) / lists : 1;
    if (is_list || *next) slots[i].assign(next, next + count);
    next += count;
  }
  return slots;
}

void RuleCall::promote(Arithmetic arithmetic, std::size_t slots) {
  Values values;
  for (std::size_t slot = 0; slot < slots; ++slot) {
    values.insert(values.end(), operands(slot).begin(), operands(slot).end());
  }
  DType dtype = promoted_dtype(values);
  if (arithmetic == Arithmetic::floating && !is_float(dtype)) dtype = f32;
  if (is_half(dtype)) rounded_to_ = dtype;
  for (std::size_t slot = 0; slot < slots; ++slot) {
    for (Value& value : operation_.operands[slot]) value = widen(as(value, dtype));
  }
}

bool RuleCall::has(std::size_t index) const {
  return !std::holds_alternative<std::monostate>(operation_.attributes[index]) ||
         (operation_.info().attributes[index].tensor_slot && !tensors_of(index).empty());
}

Value RuleCall::scalar_at(std::size_t index) {
  const Values& tensors = tensors_of(index);
  if (tensors.empty()) {
    const Scalar value = attribute<Scalar>(index);
    return prim::scalar(graph_, value, std::holds_alternative<double>(value) ? f64 : i64);
  }
  if (tensors.size() != 1) {
    fail("expected one tensor for {}, got {}", quoted_name(index), tensors.size());
  }
  return only_element(tensors.front(), quoted_name(index));
}

std::int64_t RuleCall::int_at(std::size_t index) {
  if (tensors_of(index).empty()) return attribute<std::int64_t>(index);
  return guarded_elements({scalar_at(index)}, index).front();
}

Dim RuleCall::dim_at(std::size_t index) {
  if (tensors_of(index).empty()) return attribute<Dim>(index);
  return symbolic_.elements(scalar_at(index), quoted_name(index)).front();
}

Ints RuleCall::ints_at(std::size_t index) {
  if (tensors_of(index).empty()) return attribute<Ints>(index);
  return guarded_elements(tensors_of(index), index);
}

Ints RuleCall::guarded_elements(const Values& tensors, std::size_t index) {
  SymbolicValues symbolic(SymbolicValues::Positions::guarded);
  const std::string what = quoted_name(index);
  Ints values;
  for (const Value tensor : tensors) {
    for (const Dim& dim : symbolic.elements(tensor, what)) {
      values.push_back(graph_.shapes().specialize(dim, what));
    }
  }
  return values;
}

Shape RuleCall::dims_at(std::size_t index) {
  if (tensors_of(index).empty()) return attribute<Shape>(index);
  Shape dims;
  for (const Value tensor : tensors_of(index)) {
    const Shape elements = symbolic_.elements(tensor, quoted_name(index));
    dims.insert(dims.end(), elements.begin(), elements.end());
  }
  return dims;
}

const Values& RuleCall::tensors_of(std::size_t index) const {
  return operands(operation_.info().attributes[index].tensor_slot.value());
}

std::string RuleCall::quoted_name(std::size_t index) const {
  return fmt::format("'{}'", operation_.info().attributes[index].name);
}

}  // namespace canela::decomp
