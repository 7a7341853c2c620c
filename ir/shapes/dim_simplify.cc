// The compound atoms of a Dim, and the range reasoning that removes them.
#include <algorithm>
#include <numeric>
#include <utility>

#include "canela/error.h"
#include "ir/shapes/dim.h"

namespace canela::ir {
namespace {

// Caps the eliminations in a proof, as each may branch. Index arithmetic of rank 9 needs under 40.
constexpr int kProofFuel = 96;
// Two constants below this can be multiplied without overflow.
constexpr std::int64_t kSmall = 1 << 16;

bool evidently_nonnegative(const Dim& dim) {
  return dim.constant_term() >= 0 && std::ranges::all_of(dim.terms(), [](const Dim::Term& term) {
           return term.coefficient > 0 && std::ranges::all_of(term.factors, [](const AtomRef& a) {
                    return a->nonnegative;
                  });
         });
}

// Compound atoms go first, since they may contain indices. Then indices go, the highest id first,
// since an extent may contain only earlier indices.
AtomRef next_to_eliminate(const Dim& dim) {
  const auto rank = [](const Atom& atom) {
    const bool moves = atom.kind == Atom::Kind::index || atom.operand.has_index();
    return std::tuple(moves, !atom.is_leaf(), atom.is_leaf() ? atom.id : atom.operand.complexity());
  };
  AtomRef best;
  for (const Dim::Term& term : dim.terms()) {
    for (const AtomRef& atom : term.factors) {
      if (atom->kind != Atom::Kind::symbol && (!best || rank(*atom) > rank(*best))) best = atom;
    }
  }
  return best;
}

// Proves `dim >= 0` by replacing one atom at a time with its worst value.
class Prover {
 public:
  bool nonnegative(const Dim& dim) {
    if (evidently_nonnegative(dim)) return true;
    const AtomRef atom = next_to_eliminate(dim);
    if (!atom || fuel_-- <= 0) return false;
    const auto [slope, rest] = divide(dim, Dim(atom));
    if (contains(slope, Dim(atom))) return false;
    const auto at = [&, &slope = slope, &rest = rest](const Dim& value) {
      return nonnegative(slope * value + rest);
    };

    const bool rising = nonnegative(slope);
    if (atom->kind == Atom::Kind::positive_part) {
      return rising ? at(0) || at(atom->operand) : at(0) && at(atom->operand);
    }
    const bool falling = !rising && nonnegative(-slope);
    if (atom->kind == Atom::Kind::index)
      return (rising || at(atom->operand - 1)) && (falling || at(0));

    if (!rising && !falling) return false;
    // `divisor * atom` lies in (operand - divisor, operand].
    if (const auto multiple = divide_exactly(slope, atom->divisor)) {
      const Dim worst = rising ? atom->operand - atom->divisor + 1 : atom->operand;
      if (nonnegative(*multiple * worst + rest)) return true;
    }
    if (rising && atom->nonnegative && at(0)) return true;
    // The same bound, with both sides scaled by the divisor. Being integers, they may fall short
    // by less than one.
    const Dim worst = rising ? atom->operand - atom->divisor + 1 : atom->operand;
    return !atom->divisor.has_index() && slope.as_constant() &&
           nonnegative(slope * worst + (rest + 1) * atom->divisor - 1);
  }

 private:
  int fuel_ = kProofFuel;
};

Dim compound(Atom::Kind kind, Dim operand, Dim divisor, bool nonnegative) {
  const std::size_t hash =
      hash_combine(hash_combine(static_cast<std::size_t>(kind), operand.hash()), divisor.hash());
  return Dim(std::make_shared<Atom>(Atom{.kind = kind,
                                         .operand = std::move(operand),
                                         .divisor = std::move(divisor),
                                         .nonnegative = nonnegative,
                                         .hash = hash}));
}

Dim positive_part(const Dim& dim) {
  if (provably_nonnegative(dim)) return dim;
  if (provably_nonnegative(-dim)) return 0;
  // One of x and -x is the canonical operand.
  if (dim.terms().front().coefficient < 0) return dim + positive_part(-dim);
  // Repeated slicing nests these: max(max(x, 0) - c, 0) is max(x - c, 0).
  const Dim unknown = dim - dim.constant_term();
  if (const Atom* inner = unknown.as_atom();
      inner != nullptr && inner->kind == Atom::Kind::positive_part && dim.constant_term() < 0) {
    return positive_part(inner->operand + dim.constant_term());
  }
  return compound(Atom::Kind::positive_part, dim, 0, true);
}

bool is_small(const Dim& divisor) { return divisor.as_constant().value_or(kSmall) < kSmall; }

// Factors of the divisor by which part of the dividend may be dropped as too small to matter.
std::vector<Dim> factors_to_try(const Dim& dividend, const Dim& divisor) {
  std::vector<Dim> factors;
  for (const Dim::Term& term : dividend.terms()) {
    if (const auto constant = divisor.as_constant()) {
      factors.emplace_back(std::gcd(*constant, term.coefficient % *constant));
      continue;
    }
    for (const AtomRef& atom : term.factors) {
      if (atom->kind != Atom::Kind::index) continue;
      const auto stride = coefficient(dividend, Dim(atom));
      if (stride && !stride->has_index() && evidently_nonnegative(*stride)) {
        factors.push_back(*stride);
      }
    }
  }
  return factors;
}

}  // namespace

bool provably_nonnegative(const Dim& dim) {
  try {
    return Prover().nonnegative(dim);
  } catch (const Error&) {
    return false;  // A bound overflowed, which proves nothing.
  }
}

Dim floor_div(const Dim& a, const Dim& divisor) {
  if (const auto constant = divisor.as_constant(); constant && *constant <= 1) return a;
  const auto [quotient, remainder] = divide(a, divisor);
  if (remainder == 0 || provably_within(remainder, divisor)) return quotient;
  if (remainder == -1) return quotient - 1;

  // Strided layers nest these: (a / b + c) / d is (a + b * c) / (b * d).
  const Dim unknown = remainder - remainder.constant_term();
  if (const Atom* inner = unknown.as_atom(); inner != nullptr &&
                                             inner->kind == Atom::Kind::floor_div &&
                                             is_small(inner->divisor) && is_small(divisor)) {
    return quotient + floor_div(inner->operand + inner->divisor * remainder.constant_term(),
                                inner->divisor * divisor);
  }

  for (const Dim& factor : factors_to_try(remainder, divisor)) {
    const auto smaller_divisor = divide_exactly(divisor, factor);
    if (factor == 1 || !smaller_divisor) continue;
    const auto [coarse, fine] = divide(remainder, factor);
    if (coarse != 0 && (fine == 0 || provably_within(fine, factor))) {
      return quotient + floor_div(coarse, *smaller_divisor);
    }
  }
  return quotient +
         compound(Atom::Kind::floor_div, remainder, divisor, provably_nonnegative(remainder));
}

Dim ceil_div(const Dim& a, const Dim& divisor) { return floor_div(a + divisor - 1, divisor); }
Dim mod(const Dim& a, const Dim& divisor) { return a - divisor * floor_div(a, divisor); }
Dim min(const Dim& a, const Dim& b) { return a - positive_part(a - b); }
Dim max(const Dim& a, const Dim& b) { return b + positive_part(a - b); }

}  // namespace canela::ir
