#include "driver/api/draft.h"

#include <utility>

#include "ir/error.h"
#include "ir/schema.h"

namespace canela::driver {

const Draft::Entry& Draft::entry(const Value& value) {
  if (!value) fail("expected a Value from a Builder, got a null one");
  return value.draft_->entries_[value.index_];
}

Value Draft::add_input(std::string name, const ir::Type& type) {
  require_open("input");
  const ir::Value input = builder_->add_input(std::move(name), type);
  input_sizes_.insert(type.shape.begin(), type.shape.end());
  return wrap(input, input);
}

std::vector<Value> Draft::add(ir::Operation operation) {
  require_open(operation.info().name);
  require_known_sizes(operation);
  const ir::Node& node = builder_->add_checked(std::move(operation));
  std::vector<Value> results;
  for (std::size_t slot = 0; slot < node.results.size(); ++slot) {
    const bool optional = node.info().results[slot].arity == ir::SlotInfo::Arity::optional;
    if (optional && node.results[slot].empty()) results.emplace_back();
    for (const ir::Value result : node.results[slot])
      results.push_back(wrap(result, builder_->typed(result)));
  }
  return results;
}

std::shared_ptr<const ir::Graph> Draft::finish(const std::vector<Value>& outputs) {
  require_open("finish");
  ir::Values values;
  for (const Value& output : outputs) {
    values.push_back(unwrap(output, fmt::format("finish: output {}", values.size())));
  }
  builder_->finish(std::move(values));
  builder_.reset();
  return std::exchange(graph_, nullptr);
}

ir::Value Draft::unwrap(const Value& value, std::string_view what) const {
  if (!value) fail("{}: expected a Value from a Builder, got a null one", what);
  if (of(value) != this) fail("{}: expected a Value of the same Builder, got another's", what);
  return entry(value).value;
}

void Draft::require_open(std::string_view what) const {
  if (!graph_) fail("{}: this Builder has finished its program; start another", what);
}

void Draft::require_known_sizes(const ir::Operation& operation) const {
  for (const ir::Dim& size : ir::sizes_named_by(operation)) {
    if (size.as_constant() || input_sizes_.contains(size)) continue;
    fail("{}: no input has a size named '{}'", operation.info().name, size.str());
  }
}

Value Draft::wrap(ir::Value value, ir::Value typed) {
  entries_.push_back({value, typed.dtype(), typed.rank()});
  return {shared_from_this(), entries_.size() - 1};
}

}  // namespace canela::driver
