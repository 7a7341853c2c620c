// The polynomial form of a Dim: construction, order and ring arithmetic.
#include "ir/shapes/dim.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "ir/checked_int.h"
#include "ir/error.h"

namespace canela::ir {
namespace {

constexpr std::int64_t kMaxComplexity = 1 << 16;

template <class T>
int order(const T& a, const T& b) {
  return static_cast<int>(b < a) - static_cast<int>(a < b);
}

bool precedes(const AtomRef& a, const AtomRef& b) { return compare(*a, *b) < 0; }

// Graded lexicographic order, which multiplication preserves, as polynomial division needs.
int compare_monomials(const Dim::Term& a, const Dim::Term& b) {
  if (const int by_degree = order(b.factors.size(), a.factors.size())) return by_degree;
  for (std::size_t i = 0; i < a.factors.size(); ++i) {
    if (const int by_factor = compare(*a.factors[i], *b.factors[i])) return by_factor;
  }
  return 0;
}

void append_scaled(std::vector<Dim::Term>& terms, const Dim& dim, std::int64_t factor) {
  if (factor == 0) return;
  for (const Dim::Term& term : dim.terms()) {
    terms.push_back({checked_mul(term.coefficient, factor), term.factors});
  }
}

Dim add_scaled(const Dim& a, const Dim& b, std::int64_t factor) {
  const std::int64_t constant =
      checked_add(a.constant_term(), checked_mul(b.constant_term(), factor));
  if (b.as_constant()) return a.with_constant_term(constant);
  if (a.as_constant() && factor == 1) return b.with_constant_term(constant);
  std::vector<Dim::Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  append_scaled(terms, a, 1);
  append_scaled(terms, b, factor);
  return {std::move(terms), constant};
}

// Moves `atom` into place, where nested initializer lists would copy it at each level.
std::vector<Dim::Term> one_term(AtomRef atom) {
  std::vector<Dim::Term> terms(1, {1, {}});
  terms.front().factors.push_back(std::move(atom));
  return terms;
}

Dim named(std::string name, bool nonnegative) {
  const std::size_t hash = std::hash<std::string>{}(name);
  return Dim(std::make_shared<Atom>(Atom{.kind = Atom::Kind::symbol,
                                         .name = std::move(name),
                                         .nonnegative = nonnegative,
                                         .hash = hash}));
}

std::string atom_text(const Atom& atom) {
  switch (atom.kind) {
    case Atom::Kind::symbol:
      return atom.name;
    case Atom::Kind::index:
      return fmt::format("i{}", atom.id);
    case Atom::Kind::floor_div:
      return fmt::format("floordiv({}, {})", atom.operand.str(), atom.divisor.str());
    case Atom::Kind::positive_part:
      break;
  }
  return fmt::format("max({}, 0)", atom.operand.str());
}

}  // namespace

struct Dim::Sum {
  std::vector<Term> terms;
  std::size_t hash = 0;
  std::int64_t complexity = 0;
  bool has_index = false;
};

Dim::Dim(AtomRef atom) : Dim(one_term(std::move(atom)), 0) {}

Dim::Dim(std::vector<Term> terms, std::int64_t constant) : constant_(constant) {
  std::ranges::sort(terms,
                    [](const Term& a, const Term& b) { return compare_monomials(a, b) < 0; });
  Sum sum{std::move(terms)};
  for (std::size_t i = 1; i < sum.terms.size(); ++i) {
    Term& term = sum.terms[i];
    if (compare_monomials(sum.terms[i - 1], term) != 0) continue;
    term.coefficient =
        checked_add(std::exchange(sum.terms[i - 1].coefficient, 0), term.coefficient);
  }
  std::erase_if(sum.terms, [](const Term& term) { return term.coefficient == 0; });
  if (sum.terms.empty()) return;

  for (const Term& term : sum.terms) {
    sum.hash = hash_combine(sum.hash, static_cast<std::size_t>(term.coefficient));
    for (const AtomRef& atom : term.factors) {
      sum.hash = hash_combine(sum.hash, atom->hash);
      sum.complexity +=
          1 + (atom->is_leaf() ? 0 : atom->operand.complexity() + atom->divisor.complexity());
      sum.has_index |=
          atom->kind == Atom::Kind::index || atom->operand.has_index() || atom->divisor.has_index();
    }
  }
  if (sum.complexity > kMaxComplexity) {
    unsupported("a size expression has more than {} terms", kMaxComplexity);
  }
  sum_ = std::make_shared<Sum>(std::move(sum));
}

Dim Dim::symbol(std::string name) { return named(std::move(name), true); }
Dim Dim::signed_symbol(std::string name) { return named(std::move(name), false); }

Dim Dim::index(int id, Dim extent) {
  return Dim(std::make_shared<Atom>(Atom{.kind = Atom::Kind::index,
                                         .id = id,
                                         .operand = std::move(extent),
                                         .hash = hash_combine(1, static_cast<std::size_t>(id))}));
}

std::span<const Dim::Term> Dim::terms() const {
  if (!sum_) return {};
  return sum_->terms;
}

std::optional<std::int64_t> Dim::as_constant() const {
  if (sum_) return std::nullopt;
  return constant_;
}

Dim Dim::with_constant_term(std::int64_t constant) const {
  Dim shifted = *this;
  shifted.constant_ = constant;
  return shifted;
}

const Atom* Dim::as_atom() const {
  if (constant_ != 0 || terms().size() != 1) return nullptr;
  const Term& term = terms().front();
  return term.coefficient == 1 && term.factors.size() == 1 ? term.factors.front().get() : nullptr;
}

bool Dim::has_index() const { return sum_ && sum_->has_index; }
std::int64_t Dim::complexity() const { return sum_ ? sum_->complexity : 0; }

std::size_t Dim::hash() const {
  return hash_combine(sum_ ? sum_->hash : 0, static_cast<std::size_t>(constant_));
}

std::string Dim::str() const {
  std::string text;
  const auto append = [&](std::int64_t coefficient, const std::string& factors) {
    std::string number = std::to_string(coefficient);
    if (coefficient < 0) number.erase(0, 1);
    if (text.empty()) {
      text = coefficient < 0 ? "-" : "";
    } else {
      text += coefficient < 0 ? " - " : " + ";
    }
    text += number == "1" && !factors.empty() ? factors.substr(1) : number + factors;
  };
  for (const Term& term : terms()) {
    std::string factors;
    for (const AtomRef& atom : term.factors) factors += "*" + atom_text(*atom);
    append(term.coefficient, factors);
  }
  if (constant_ != 0 || text.empty()) append(constant_, "");
  return text;
}

int compare(const Atom& a, const Atom& b) {
  if (&a == &b) return 0;
  if (const int by_kind = order(a.kind, b.kind)) return by_kind;
  if (a.kind == Atom::Kind::symbol) return a.name.compare(b.name);
  if (a.kind == Atom::Kind::index) return order(a.id, b.id);
  if (const int by_operand = compare(a.operand, b.operand)) return by_operand;
  return compare(a.divisor, b.divisor);
}

int compare(const Dim& a, const Dim& b) {
  if (const int by_constant = order(a.constant_term(), b.constant_term())) return by_constant;
  const auto x = a.terms();
  const auto y = b.terms();
  if (x.data() == y.data()) return 0;
  if (const int by_count = order(x.size(), y.size())) return by_count;
  for (std::size_t i = 0; i < x.size(); ++i) {
    if (const int by_monomial = compare_monomials(x[i], y[i])) return by_monomial;
    if (const int by_coefficient = order(x[i].coefficient, y[i].coefficient)) return by_coefficient;
  }
  return 0;
}

Dim operator+(const Dim& a, const Dim& b) { return add_scaled(a, b, 1); }
Dim operator-(const Dim& a, const Dim& b) { return add_scaled(a, b, -1); }
Dim operator-(const Dim& a) { return 0 - a; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  if (a.complexity() * b.complexity() > kMaxComplexity * 16) {
    unsupported("a size expression has more than {} terms", kMaxComplexity);
  }
  std::vector<Dim::Term> terms;
  append_scaled(terms, a, b.constant_term());
  append_scaled(terms, b, a.constant_term());
  for (const Dim::Term& x : a.terms()) {
    for (const Dim::Term& y : b.terms()) {
      Dim::Term term{checked_mul(x.coefficient, y.coefficient), {}};
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), precedes);
      terms.push_back(std::move(term));
    }
  }
  return {std::move(terms), checked_mul(a.constant_term(), b.constant_term())};
}

Division divide(const Dim& a, const Dim& divisor) {
  if (divisor == 1) return {a, 0};
  if (divisor == 0) return {0, a};
  const Dim::Term lead =
      divisor.terms().empty() ? Dim::Term{divisor.constant_term(), {}} : divisor.terms().front();
  const auto divides = [&](std::int64_t value) {
    return lead.coefficient == -1 || value % lead.coefficient == 0;
  };
  const auto over_lead = [&](std::int64_t value) {
    return lead.coefficient == -1 ? checked_mul(value, -1) : value / lead.coefficient;
  };

  if (divisor.terms().empty()) {
    std::vector<Dim::Term> quotient;
    std::vector<Dim::Term> remainder;
    for (Dim::Term term : a.terms()) {
      const bool is_multiple = divides(term.coefficient);
      if (is_multiple) term.coefficient = over_lead(term.coefficient);
      (is_multiple ? quotient : remainder).push_back(std::move(term));
    }
    const std::int64_t constant = a.constant_term();
    const std::int64_t multiple =
        lead.coefficient > 0 ? floored_quotient(constant, lead.coefficient) : over_lead(constant);
    return {{std::move(quotient), multiple},
            {std::move(remainder),
             checked_add(constant, checked_mul(checked_mul(multiple, lead.coefficient), -1))}};
  }

  Division result{0, a};
  for (;;) {
    const auto terms = result.remainder.terms();
    const auto term = std::ranges::find_if(terms, [&](const Dim::Term& candidate) {
      return divides(candidate.coefficient) &&
             std::ranges::includes(candidate.factors, lead.factors, precedes);
    });
    if (term == terms.end()) break;
    Dim::Term rest{over_lead(term->coefficient), {}};
    std::ranges::set_difference(term->factors, lead.factors, std::back_inserter(rest.factors),
                                precedes);
    const Dim multiple = rest.factors.empty() ? Dim(rest.coefficient) : Dim({rest}, 0);
    result = {result.quotient + multiple, result.remainder - multiple * divisor};
  }
  return result;
}

std::optional<Dim> divide_exactly(const Dim& a, const Dim& divisor) {
  Division division = divide(a, divisor);
  if (divisor == 0 || division.remainder != 0) return std::nullopt;
  return std::move(division.quotient);
}

Dim product(std::span<const Dim> dims) {
  Dim result = 1;
  for (const Dim& dim : dims) result = result * dim;
  return result;
}

Shape dense_strides(const Shape& shape) {
  Shape strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis-- > 1;)
    strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::string to_string(const Shape& shape) {
  std::vector<std::string> dims;
  dims.reserve(shape.size());
  for (const Dim& dim : shape) dims.push_back(dim.str());
  return fmt::format("[{}]", fmt::join(dims, ", "));
}

}  // namespace canela::ir
