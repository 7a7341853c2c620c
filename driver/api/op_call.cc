#include "driver/api/op_call.h"

#include <utility>

#include "driver/api/draft.h"
#include "ir/error.h"
#include "ir/text/lexer.h"

namespace canela::driver {

ir::Shape to_shape(const std::vector<Size>& sizes) {
  ir::Shape shape;
  for (const Size& size : sizes) {
    const auto* name = std::get_if<std::string>(&size.value);
    if (name != nullptr && !ir::is_identifier(*name)) {
      fail(
          "the name of a size: expected ASCII letters, digits and underscores, with no digit "
          "first, got {}",
          ir::quote(*name));
    }
    shape.push_back(name != nullptr ? ir::Dim::symbol(*name) : std::get<std::int64_t>(size.value));
  }
  return shape;
}

OpCall::OpCall(ir::OpKind kind, Draft* draft)
    : operation_{kind, std::vector<ir::Values>(ir::info_of(kind).operands.size())}, draft_(draft) {}

// Out of line, so that the generated functions compile quickly.
OpCall::~OpCall() = default;

OpCall& OpCall::operand(const Value& value) {
  const std::size_t slot = next_slot_++;
  if (value || operation_.info().operands[slot].arity != ir::SlotInfo::Arity::optional) {
    fill(slot, value);
  }
  return *this;
}

OpCall& OpCall::operand(const std::vector<Value>& values) {
  for (const Value& value : values) fill(next_slot_, value);
  ++next_slot_;
  return *this;
}

OpCall& OpCall::attribute(ir::Attribute value) {
  operation_.attributes.push_back(std::move(value));
  return *this;
}

OpCall& OpCall::attribute(const Number& number) { return attribute(number.value); }

OpCall& OpCall::attribute(const std::vector<Number>& numbers) {
  ir::Scalars scalars;
  for (const Number& number : numbers) scalars.push_back(number.value);
  return attribute(scalars);
}

OpCall& OpCall::attribute(const Size& size) { return attribute(to_shape({size}).front()); }
OpCall& OpCall::attribute(const std::vector<Size>& sizes) { return attribute(to_shape(sizes)); }

OpCall& OpCall::attribute(const Operand& operand) {
  if (const auto* number = std::get_if<Number>(&operand.value)) return attribute(*number);
  const ir::AttributeInfo& info = operation_.info().attributes[operation_.attributes.size()];
  fill(info.tensor_slot.value(), std::get<Value>(operand.value));
  return attribute(ir::Attribute());
}

std::vector<Value> OpCall::results() {
  if (draft_ == nullptr) fail("{}: expected at least one Value, got none", operation_.info().name);
  return draft_->add(std::move(operation_));
}

Value OpCall::result() { return results().front(); }

void OpCall::fill(std::size_t slot, const Value& value) {
  const ir::OpInfo& info = operation_.info();
  const std::string what = fmt::format("{}: '{}'", info.name, info.operands[slot].name);
  if (!value) fail("{}: expected a Value from a Builder, got a null one", what);
  if (draft_ == nullptr) draft_ = Draft::of(value);
  operation_.operands[slot].push_back(draft_->unwrap(value, what));
}

}  // namespace canela::driver
