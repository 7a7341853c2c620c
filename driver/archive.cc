#include "driver/archive.h"

#include "ir/error.h"

namespace canela::driver {

Archive::Archive(const ir::Graph& graph) : graph_(graph) {
  for (const ir::Node* node : graph.nodes()) node_positions_.emplace(node, node_positions_.size());
}

void Archive::take_bytes(void* bytes, std::size_t count) {
  if (!unread_) {
    written_.append(static_cast<const char*>(bytes), count);
    return;
  }
  if (unread_->copy(static_cast<char*>(bytes), count) != count)
    internal_error("a stored plan ends early");
  unread_->remove_prefix(count);
}

void Archive::take(std::string& text) {
  text.resize(taken(text.size()));
  take_bytes(text.data(), text.size());
}

void Archive::take(const ir::Node*& node) {
  if (taken(node == nullptr)) return;
  node = graph_.nodes().at(taken(unread_ ? 0 : node_positions_.at(node)));
}

void Archive::take(ir::Dim& dim) {
  std::vector<ir::Dim::Term> terms(dim.terms().begin(), dim.terms().end());
  ir::Dim sum = taken(dim.constant_term());
  terms.resize(taken(terms.size()));
  for (auto& [coefficient, factors] : terms) {
    ir::Dim term = taken(coefficient);
    factors.resize(taken(factors.size()));
    for (const ir::AtomRef& atom : factors) term = term * taken_atom(atom);
    sum = sum + term;
  }
  if (unread_) dim = sum;
}

// `atom` is null while reading.
ir::Dim Archive::taken_atom(const ir::AtomRef& atom) {
  const auto known = atom ? atom_numbers_.find(ir::Dim(atom)) : atom_numbers_.end();
  if (taken(known != atom_numbers_.end())) return atoms_.at(taken(atom ? known->second : 0));

  ir::Atom parts = atom ? *atom : ir::Atom{};
  (*this)(parts.kind, parts.name, parts.id, parts.operand, parts.divisor, parts.nonnegative);
  if (atom) {
    atom_numbers_.emplace(ir::Dim(atom), atoms_.size());
    return atoms_.emplace_back(atom);
  }
  switch (parts.kind) {
    case ir::Atom::Kind::symbol:
      return atoms_.emplace_back(parts.nonnegative ? ir::Dim::symbol(parts.name)
                                                   : ir::Dim::signed_symbol(parts.name));
    case ir::Atom::Kind::index:
      return atoms_.emplace_back(ir::Dim::index(parts.id, parts.operand));
    case ir::Atom::Kind::floor_div:
      return atoms_.emplace_back(floor_div(parts.operand, parts.divisor));
    default:
      return atoms_.emplace_back(max(parts.operand, 0));
  }
}

}  // namespace canela::driver
