#include "ir/graph.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ir/interrupt.h"
#include "ir/schema.h"
#include "ir/shapes/infer.h"

namespace canela::ir {
namespace {

Values flatten(const std::vector<Values>& slots) {
  if (slots.size() == 1) return slots.front();
  Values values;
  values.reserve(slots.size());
  for (const Values& slot : slots) values.insert(values.end(), slot.begin(), slot.end());
  return values;
}

bool can_infer(const Operation& operation) {
  const auto typed = [](const Values& values) {
    return std::ranges::all_of(values, &Value::has_type);
  };
  return operation.info().is_primitive && std::ranges::all_of(operation.operands, typed);
}

}  // namespace

bool Value::is(OpKind kind) const { return node() != nullptr && node()->kind == kind; }
Shape Value::shape() const { return graph().shapes().resolve(stored_type().shape); }
Dim Value::size(std::size_t axis) const {
  if (axis >= rank()) fail("expected a tensor with an axis {}, got {}", axis, type().str());
  return graph().shapes().resolve(stored_type().shape[axis]);
}

const Type& Value::stored_type() const {
  if (data_ == nullptr || !data_->type) internal_error("a value has no type yet");
  return *data_->type;
}

Values Operation::all_operands() const { return flatten(operands); }
Values Node::all_results() const { return flatten(results); }

Value Graph::add_input(std::string name, Type type) {
  shapes_.add_input(std::move(name), std::move(type));
  adopt_inputs();
  return inputs().back();
}

Value Graph::add_bound_input(Type type) {
  shapes_.add_bound_input(std::move(type));
  adopt_inputs();
  return inputs().back();
}

void Graph::adopt_inputs() {
  for (std::size_t i = inputs().size(); i < signature().inputs.size(); ++i) {
    body_.arguments.push_back(new_value(nullptr, signature().inputs[i].type));
    body_.arguments.back().data_->input_position = i;
  }
}

const Node& Graph::add(Operation operation, std::vector<std::size_t> result_counts) {
  check_interrupt();
  const OpInfo& info = operation.info();
  check_schema(operation, *this);

  std::vector<Type> types;
  if (can_infer(operation)) {
    if (!origin_) shapes_.set_op(std::string(info.name));
    types = infer(*this, operation);
    result_counts = {types.size()};
  } else if (result_counts.empty()) {
    result_counts.assign(info.results.size(), 1);
  }
  check_result_counts(info, result_counts);

  Origin origin = origin_.value_or(Origin{std::string(info.name), static_cast<int>(nodes_.size())});
  Node& node = nodes_.emplace_back(Node{std::move(operation), {}, std::move(origin)});
  for (const std::size_t count : result_counts) {
    Values& slot = node.results.emplace_back();
    for (std::size_t i = 0; i < count; ++i) {
      slot.push_back(new_value(&node, types.empty() ? std::nullopt : std::optional(types[i])));
    }
  }
  open_->nodes.push_back(&node);
  return node;
}

Region Graph::build_region(const std::vector<std::optional<Type>>& argument_types,
                           const std::function<Values(const Values&)>& fill) {
  Region region;
  for (const auto& type : argument_types) region.arguments.push_back(new_value(nullptr, type));
  Region* const outer = std::exchange(open_, &region);
  try {
    region.yields = fill(region.arguments);
  } catch (...) {
    open_ = outer;
    throw;
  }
  open_ = outer;
  return region;
}

void Graph::set_origin(std::optional<Origin> origin) {
  shapes_.set_op(origin ? origin->op : "");
  origin_ = std::move(origin);
}

void Graph::set_pullbacks(Value value, Pullbacks pullbacks) {
  pullbacks_[value.id()] = std::move(pullbacks);
}

const Pullbacks* Graph::pullbacks_of(Value value) const {
  const auto found = pullbacks_.find(value.id());
  return found == pullbacks_.end() ? nullptr : &found->second;
}

Values Graph::results() const {
  Values values = outputs();
  for (const Write& write : writes_) values.push_back(write.value);
  return values;
}

Value Graph::new_value(const Node* node, std::optional<Type> type) {
  return Value(&values_.emplace_back(Value::Data{this, values_.size(), node, std::move(type)}));
}

}  // namespace canela::ir
