#include "passes/value_table.h"

#include <algorithm>
#include <string_view>

#include "ir/text_literal.h"

namespace canela::passes {
namespace {

using namespace ir;

std::string_view bytes_of(const Tensor& tensor) { return {tensor.data<char>(), tensor.nbytes()}; }

// Text tells 0.0 from -0.0, and finds a NaN equal to itself.
bool identical(const Attribute& a, const Attribute& b) {
  const auto* x = std::get_if<Tensor>(&a);
  const auto* y = std::get_if<Tensor>(&b);
  if (x == nullptr || y == nullptr) return to_text(a) == to_text(b);
  return type_of(*x) == type_of(*y) && bytes_of(*x) == bytes_of(*y);
}

std::size_t hash_of(const Attribute& attribute) {
  const auto* data = std::get_if<Tensor>(&attribute);
  const std::hash<std::string_view> hash;
  return data != nullptr ? hash(bytes_of(*data)) : hash(to_text(attribute));
}

}  // namespace

Value ValueTable::find(const Operation& operation) const {
  const auto found = values_.find(&operation);
  return found == values_.end() ? Value() : found->second;
}

void ValueTable::insert(const Node& node, Value value) {
  if (values_.emplace(&node, value).second) order_.push_back(&node);
}

void ValueTable::shrink_to(std::size_t size) {
  for (; order_.size() > size; order_.pop_back()) values_.erase(order_.back());
}

std::size_t ValueTable::Hash::operator()(const Operation* operation) const {
  auto hash = static_cast<std::size_t>(operation->kind);
  for (const Value operand : operation->all_operands()) hash = hash_combine(hash, operand.id());
  for (const Attribute& value : operation->attributes) hash = hash_combine(hash, hash_of(value));
  return hash;
}

bool ValueTable::Equal::operator()(const Operation* a, const Operation* b) const {
  return a->kind == b->kind && a->operands == b->operands &&
         std::ranges::equal(a->attributes, b->attributes, identical);
}

}  // namespace canela::passes
