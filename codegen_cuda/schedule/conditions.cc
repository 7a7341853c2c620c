#include "codegen_cuda/schedule/conditions.h"

#include <algorithm>

namespace canela::cuda {
namespace {

// A dim that is congruent to `size` modulo `factor`, without the terms that `factor` divides.
Dim reduced(const Dim& size, std::int64_t factor) {
  std::vector<Dim::Term> terms(size.terms().begin(), size.terms().end());
  std::erase_if(terms, [&](const Dim::Term& term) { return term.coefficient % factor == 0; });
  return {std::move(terms), size.constant_term() % factor};
}

}  // namespace

std::vector<StridedTerm> strided_terms(const Dim& dim) {
  std::vector<StridedTerm> terms{{1, dim.constant_term()}};
  for (const Dim::Term& term : dim.terms()) {
    StridedTerm own{1, term.coefficient};
    for (const ir::AtomRef& atom : term.factors) {
      Dim& part = Dim(atom).has_index() ? own.indices : own.stride;
      part = part * Dim(atom);
    }
    const auto same = std::ranges::find(terms, own.indices, &StridedTerm::indices);
    if (same == terms.end()) {
      terms.insert(terms.end() - 1, std::move(own));
    } else {
      same->stride = same->stride + own.stride;
    }
  }
  return terms;
}

void Conditions::require_nonnegative(const Dim& size) {
  if (provably_nonnegative(size)) return;
  for (Dim& required : nonnegative_) {
    if (const auto difference = (size - required).as_constant()) {
      if (*difference < 0) required = size;
      return;
    }
  }
  nonnegative_.push_back(size);
}

bool Conditions::require_multiples(const std::vector<Dim>& dims, std::int64_t factor) {
  Multiples multiples = multiples_;
  const auto add = [&](const Dim& dim) { return add_multiple(dim, factor, multiples); };
  if (!std::ranges::all_of(dims, add)) return false;
  multiples_ = std::move(multiples);
  return true;
}

bool Conditions::add_multiple(const Dim& dim, std::int64_t factor, Multiples& multiples) {
  return std::ranges::all_of(strided_terms(dim), [&](const StridedTerm& term) {
    const Dim rest = reduced(term.stride, factor);
    if (rest == 0) return true;
    if (const ir::Atom* atom = term.indices.as_atom();
        atom != nullptr && atom->kind == ir::Atom::Kind::positive_part) {
      return add_multiple(atom->operand, factor, multiples);
    }
    if (rest.as_constant()) return false;
    for (const auto& [required, required_factor] : multiples) {
      const auto gap = (rest - required).as_constant();
      if (gap && *gap % std::min(factor, required_factor) != 0) return false;
      if (gap && required_factor >= factor) return true;
    }
    multiples.emplace_back(rest, factor);
    return true;
  });
}

bool Conditions::can_hold() const {
  return std::ranges::none_of(nonnegative_,
                              [](const Dim& size) { return provably_nonnegative(-1 - size); });
}

ir::Shape Conditions::all() const {
  ir::Shape conditions = nonnegative_;
  for (const auto& [size, factor] : multiples_) conditions.push_back(-mod(size, factor));
  return conditions;
}

}  // namespace canela::cuda
