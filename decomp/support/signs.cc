#include "decomp/support/signs.h"

#include <ranges>
#include <set>
#include <string>

namespace canela::decomp {

using ir::Dim;

bool has_steady_sign(const ir::ShapeEnv& shapes, const Dim& dim) {
  if (shapes.known_at_least(dim, 0) || shapes.known_at_least(-1, dim)) return true;

  // Only a tensor's elements have signed symbols. Symbols are defined before they are used.
  bool reads_elements = false;
  std::set<std::string> symbols;
  const auto note = [&](const ir::AtomRef& atom) {
    if (!atom->is_leaf()) return;
    reads_elements |= !atom->nonnegative;
    symbols.insert(atom->name);
  };
  for_each_atom(shapes.resolve(dim), note);
  for (const ir::Signature::Clause& clause : std::views::reverse(shapes.signature().clauses)) {
    if (reads_elements) break;
    if (clause.kind == ir::Signature::Clause::Kind::define && symbols.contains(clause.a.str())) {
      for_each_atom(clause.b, note);
    }
  }
  return !reads_elements;
}

Dim is_negative(ir::ShapeEnv& shapes, const Dim& dim) {
  if (!has_steady_sign(shapes, dim)) return shapes.abbreviate(min(max(-dim, 0), 1));
  return shapes.decide_at_least(dim, 0, /*likely=*/!shapes.known_at_least(0, dim)) ? 0 : 1;
}

Dim positive_part(ir::ShapeEnv& shapes, const Dim& dim) {
  if (!has_steady_sign(shapes, dim)) return max(dim, 0);
  return is_negative(shapes, dim) == 0 ? dim : 0;
}

}  // namespace canela::decomp
