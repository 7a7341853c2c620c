#include "frontend/variables.h"

#include <utility>

#include "ir/error.h"

namespace canela::frontend {
namespace {

constexpr std::size_t kStale = -1;

[[noreturn]] void blame(const ir::Origin& origin, std::string_view problem) {
  throw Unsupported(fmt::format("{}: {}", origin.op, problem), origin.position);
}

}  // namespace

Variables::Id Variables::add(ir::Value value) {
  variables_.push_back({value, variables_.size()});
  return variables_.size() - 1;
}

Variables::Id Variables::add_constant(ir::Value value) {
  const Id id = add(value);
  variables_[id].is_constant = true;
  return id;
}

Variables::Id Variables::add_view(ir::Value value, Id base) {
  variables_.push_back({value, variables_[base].owner, variables_[base].seen});
  return variables_.size() - 1;
}

Variables::Id Variables::add_missing(ir::Origin producer) {
  const Id id = add({});
  variables_[id].last_writer = std::move(producer);
  return id;
}

ir::Value Variables::read(Id id) const {
  const Variable& variable = variables_[id];
  const Variable& owner = variables_[variable.owner];
  if (!variable.value) blame(owner.last_writer, "a result that Canela does not compute is used");
  if (variable.seen != owner.version) {
    blame(owner.last_writer, "it overwrites memory that is later read through a view");
  }
  return variable.value;
}

void Variables::overwrite(Id id, ir::Value value, const ir::Origin& writer) {
  Variable& variable = variables_[id];
  Variable& owner = variables_[variable.owner];
  if (owner.is_constant) unsupported("it overwrites a frozen parameter");
  owner.last_writer = writer;
  variable.seen = ++owner.version;
  variable.value = value;
}

void Variables::reinterpret(Id id, ir::Value value) {
  if (variables_[id].is_constant) unsupported("it changes the shape of a frozen parameter");
  variables_[id].value = value;
}

void Variables::share(Id a, Id b) {
  Id kept = variables_[a].owner;
  Id merged = variables_[b].owner;
  if (kept == merged) return;
  if (variables_[merged].is_constant) std::swap(kept, merged);
  const std::size_t version = variables_[merged].version;
  for (Variable& variable : variables_) {
    if (variable.owner != merged) continue;
    variable.owner = kept;
    variable.seen = variable.seen == version ? variables_[kept].version : kStale;
  }
}

bool Variables::holds(Id id, ir::Value value) const {
  const Variable& variable = variables_[id];
  return variable.value == value && variable.seen == variables_[variable.owner].version;
}

std::vector<Variables::Id> Variables::changed_since(const Variables& before) const {
  std::vector<Id> ids;
  for (Id id = 0; id < before.variables_.size(); ++id) {
    if (variables_[id].value != before.variables_[id].value) ids.push_back(id);
  }
  return ids;
}

std::vector<Variables::Id> Variables::aliases_among(const Variables& before, Id id) const {
  std::vector<Id> ids;
  for (Id other = 0; other < before.variables_.size(); ++other) {
    if (are_aliases(other, id)) ids.push_back(other);
  }
  return ids;
}

}  // namespace canela::frontend
