// Walks over a Dim: search, substitution and evaluation.
#include <algorithm>

#include "ir/checked_int.h"
#include "ir/error.h"
#include "ir/shapes/dim.h"

namespace canela::ir {
namespace {

bool is_same(const Atom& a, const Atom& b) { return a.hash == b.hash && compare(a, b) == 0; }

bool has_atom(const Dim& dim, const Atom& wanted);

bool has_atom(const Atom& atom, const Atom& wanted) {
  return is_same(atom, wanted) ||
         (!atom.is_leaf() && (has_atom(atom.operand, wanted) || has_atom(atom.divisor, wanted)));
}

bool has_atom(const Dim& dim, const Atom& wanted) {
  for (const Dim::Term& term : dim.terms()) {
    for (const AtomRef& factor : term.factors) {
      if (has_atom(*factor, wanted)) return true;
    }
  }
  return false;
}

bool is_changed(const Dim& dim, const Substitution& substitution) {
  for (const Dim::Term& term : dim.terms()) {
    for (const AtomRef& atom : term.factors) {
      if (substitution.contains(*atom)) return true;
      if (atom->is_leaf()) continue;
      if (is_changed(atom->operand, substitution) || is_changed(atom->divisor, substitution))
        return true;
    }
  }
  return false;
}

std::optional<Dim> replacement(const AtomRef& atom, const Substitution& substitution) {
  if (const auto found = substitution.find(*atom); found != substitution.end()) {
    return found->second;
  }
  if (atom->is_leaf()) return std::nullopt;
  const Dim operand = substitute(atom->operand, substitution);
  const Dim divisor = substitute(atom->divisor, substitution);
  if (operand == atom->operand && divisor == atom->divisor) return std::nullopt;
  return atom->kind == Atom::Kind::floor_div ? floor_div(operand, divisor) : max(operand, 0);
}

// Terms that cancel may not fit 64 bits, as when the largest bound of a slice is clamped.
__extension__ using Wide = __int128;

[[noreturn]] void fail_by_overflow(const Dim& dim) {
  fail("a size overflows 64 bits: {}", dim.str());
}

Wide evaluate_wide(const Dim& dim, const std::function<std::int64_t(const Atom&)>& leaf_value) {
  const auto value_of = [&](const Atom& atom) -> Wide {
    if (atom.is_leaf()) return leaf_value(atom);
    if (atom.kind == Atom::Kind::floor_div) {
      return floored_quotient(evaluate(atom.operand, leaf_value),
                              evaluate(atom.divisor, leaf_value));
    }
    return std::max<Wide>(evaluate_wide(atom.operand, leaf_value), 0);
  };
  Wide sum = dim.constant_term();
  for (const Dim::Term& term : dim.terms()) {
    Wide value = term.coefficient;
    for (const AtomRef& atom : term.factors) {
      if (__builtin_mul_overflow(value, value_of(*atom), &value)) fail_by_overflow(dim);
    }
    if (__builtin_add_overflow(sum, value, &sum)) fail_by_overflow(dim);
  }
  return sum;
}

}  // namespace

void for_each_atom(const Dim& dim, const std::function<void(const AtomRef&)>& visit) {
  for (const Dim::Term& term : dim.terms()) {
    for (const AtomRef& atom : term.factors) {
      if (!atom->is_leaf()) {
        for_each_atom(atom->operand, visit);
        for_each_atom(atom->divisor, visit);
      }
      visit(atom);
    }
  }
}

bool contains(const Dim& dim, const Dim& atom) { return has_atom(dim, *atom.as_atom()); }

std::optional<Dim> coefficient(const Dim& dim, const Dim& atom) {
  const Atom& wanted = *atom.as_atom();
  const auto has_it = [&](const AtomRef& factor) { return has_atom(*factor, wanted); };
  std::vector<Dim::Term> terms;
  std::int64_t constant = 0;
  for (const Dim::Term& term : dim.terms()) {
    const auto found = std::ranges::find_if(term.factors, has_it);
    if (found == term.factors.end()) continue;
    if (!is_same(**found, wanted) || std::any_of(found + 1, term.factors.end(), has_it))
      return std::nullopt;
    if (term.factors.size() == 1) {
      constant = term.coefficient;
    } else {
      std::vector<AtomRef>& factors = terms.emplace_back(term).factors;
      factors.erase(factors.begin() + (found - term.factors.begin()));
    }
  }
  return Dim(std::move(terms), constant);
}

std::optional<Dim> fixed_stride(const Dim& address, const Dim& index) {
  auto stride = coefficient(address, index);
  return stride && !stride->has_index() ? stride : std::nullopt;
}

std::optional<std::int64_t> constant_stride(const Dim& address, const Dim& index) {
  const auto stride = coefficient(address, index);
  return stride ? stride->as_constant() : std::nullopt;
}

Dim substitute(const Dim& dim, const Substitution& substitution) {
  if (!is_changed(dim, substitution)) return dim;
  std::vector<Dim::Term> kept;
  Dim changed;
  for (const Dim::Term& term : dim.terms()) {
    Dim::Term rest{term.coefficient, {}};
    Dim replaced = 1;
    for (const AtomRef& atom : term.factors) {
      if (const auto value = replacement(atom, substitution)) {
        replaced = replaced * *value;
      } else {
        rest.factors.push_back(atom);
      }
    }
    if (rest.factors.size() == term.factors.size()) {
      kept.push_back(std::move(rest));
    } else {
      changed =
          changed + replaced * (rest.factors.empty() ? Dim(rest.coefficient) : Dim({rest}, 0));
    }
  }
  if (kept.size() == dim.terms().size()) return dim;
  return Dim(std::move(kept), dim.constant_term()) + changed;
}

std::int64_t evaluate(const Dim& dim, const std::function<std::int64_t(const Atom&)>& leaf_value) {
  const Wide value = evaluate_wide(dim, leaf_value);
  const auto narrow = static_cast<std::int64_t>(value);
  if (narrow != value) fail_by_overflow(dim);
  return narrow;
}

std::int64_t evaluate(const Dim& dim, const Bindings& bindings) {
  return evaluate(dim, [&](const Atom& atom) {
    const auto found = bindings.find(atom.name);
    if (found == bindings.end()) fail("the size '{}' is not the size of any input", atom.name);
    return found->second;
  });
}

std::vector<std::int64_t> evaluate(const Shape& shape, const Bindings& bindings) {
  std::vector<std::int64_t> sizes;
  sizes.reserve(shape.size());
  for (const Dim& dim : shape) sizes.push_back(evaluate(dim, bindings));
  return sizes;
}

}  // namespace canela::ir
