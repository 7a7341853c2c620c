#include "passes/simplify/value_table.h"

#include <algorithm>
#include <string_view>

#include "ir/text/literal.h"

namespace canela::passes {
namespace {

using namespace ir;

// Larger constants are weights. They are the same only if they share memory, and are never read.
constexpr std::size_t kMaxComparedBytes = 16384;

std::string_view bytes_of(const Tensor& tensor) { return {tensor.data<char>(), tensor.nbytes()}; }

// Numbers are compared as text, which tells 0.0 from -0.0 and finds a NaN equal to itself.
bool identical(const Attribute& a, const Attribute& b) {
  if (a.index() != b.index()) return false;
  if (const auto* ints = std::get_if<Ints>(&a)) return *ints == std::get<Ints>(b);
  if (const auto* shape = std::get_if<Shape>(&a)) return *shape == std::get<Shape>(b);
  const auto* x = std::get_if<Tensor>(&a);
  if (x == nullptr) return to_text(a) == to_text(b);
  const auto& y = std::get<Tensor>(b);
  if (x->dtype() != y.dtype() || x->shape() != y.shape()) return false;
  return x->data() == y.data() || (x->nbytes() <= kMaxComparedBytes && bytes_of(*x) == bytes_of(y));
}

template <class T>
std::size_t hash_of(const std::vector<T>& items) {
  std::size_t hash = 0;
  for (const T& item : items) hash = hash_combine(hash, std::hash<T>()(item));
  return hash;
}

std::size_t hash_of(const Attribute& attribute) {
  if (const auto* ints = std::get_if<Ints>(&attribute)) return hash_of(*ints);
  if (const auto* shape = std::get_if<Shape>(&attribute)) return hash_of(*shape);
  const std::hash<std::string_view> hash;
  const auto* data = std::get_if<Tensor>(&attribute);
  if (data == nullptr) return hash(to_text(attribute));
  return data->nbytes() <= kMaxComparedBytes ? hash(bytes_of(*data))
                                             : std::hash<void*>()(data->data());
}

}  // namespace

Value ValueTable::find(const Operation& operation) const {
  const auto found = values_.find(&operation);
  return found == values_.end() ? Value() : found->second;
}

void ValueTable::insert(const Node& node, Value value) { values_.emplace(&node, value); }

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
