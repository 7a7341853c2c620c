#include "driver/api/draft.h"

#include <algorithm>
#include <utility>

#include "ir/error.h"
#include "ir/schema.h"

namespace canela::driver {
namespace {

// Whether inference made up one of these names before an input came to use it.
bool invents_any(const ir::Signature& signature, const ir::Shape& sizes) {
  const auto is_used = [&](const ir::Dim& symbol) { return std::ranges::count(sizes, symbol) > 0; };
  return std::ranges::any_of(signature.elements, is_used, &ir::Signature::Element::symbol) ||
         std::ranges::any_of(signature.steps, [&](const ir::Signature::Step& step) {
           return step.kind == ir::Signature::Step::Kind::define && is_used(step.a);
         });
}

}  // namespace

const Draft::Entry& Draft::entry(const Value& value) {
  if (!value) fail("expected a Value from a Builder, got a null one");
  return value.draft_->entries_[value.index_];
}

Value Draft::add_input(std::string name, ir::Type type) {
  require_open("input");
  const ir::Value input = graph_->add_input(name, type);
  input_sizes_.insert(type.shape.begin(), type.shape.end());
  if (shadow_ && invents_any(shadow_->graph.signature(), type.shape)) shadow_.reset();
  if (shadow_) {
    shadow_->decomposer.bind(input, shadow_->graph.add_input(std::move(name), std::move(type)));
  }
  return wrap(input, input);
}

std::vector<Value> Draft::add(ir::Operation operation) {
  require_open(operation.info().name);
  require_known_sizes(operation);
  std::vector<ir::Values> lowered;
  try {
    lowered = shadow().decomposer.lower(operation);
  } catch (const Error&) {
    shadow_.reset();  // It may have learned equalities from the op before refusing it.
    throw;
  }

  std::vector<std::size_t> counts;
  counts.reserve(lowered.size());
  for (const ir::Values& slot : lowered) counts.push_back(slot.size());
  const ir::Node& node = graph_->add(std::move(operation), counts);
  std::vector<Value> results;
  for (std::size_t slot = 0; slot < counts.size(); ++slot) {
    const bool optional = node.info().results[slot].arity == ir::SlotInfo::Arity::optional;
    if (optional && counts[slot] == 0) results.emplace_back();
    for (std::size_t i = 0; i < counts[slot]; ++i) {
      shadow_->decomposer.bind(node.results[slot][i], lowered[slot][i]);
      results.push_back(wrap(node.results[slot][i], lowered[slot][i]));
    }
  }
  return results;
}

std::shared_ptr<const ir::Graph> Draft::finish(const std::vector<Value>& outputs) {
  require_open("finish");
  ir::Values values;
  for (const Value& output : outputs) {
    values.push_back(unwrap(output, fmt::format("finish: output {}", values.size())));
  }
  graph_->set_outputs(std::move(values));
  shadow_.reset();
  return std::exchange(graph_, nullptr);
}

ir::Value Draft::unwrap(const Value& value, std::string_view what) const {
  if (!value) fail("{}: expected a Value from a Builder, got a null one", what);
  if (of(value) != this) fail("{}: expected a Value of the same Builder, got another's", what);
  return entry(value).value;
}

Draft::Shadow& Draft::shadow() {
  if (shadow_) return *shadow_;
  auto shadow = std::make_unique<Shadow>();
  for (const ir::Value input : graph_->inputs()) {
    const auto& [name, type] = graph_->signature().inputs[*input.input_position()];
    shadow->decomposer.bind(input, shadow->graph.add_input(name, type));
  }
  shadow->decomposer.lower_nodes(graph_->body());
  shadow_ = std::move(shadow);
  return *shadow_;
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

Value Draft::wrap(ir::Value value, ir::Value lowered) {
  entries_.push_back({value, lowered.dtype(), lowered.rank()});
  return {shared_from_this(), entries_.size() - 1};
}

}  // namespace canela::driver
