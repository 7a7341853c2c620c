#include "ir/shapes/estimate.h"

#include <algorithm>
#include <cmath>

namespace canela::ir {
namespace {

// Large enough that a dynamic axis is worth vectorizing, and that recomputing along it hurts.
constexpr double kTypicalSize = 64;

}  // namespace

double estimate(const Dim& dim, const ShapeEnv* shapes, const Bindings* given) {
  const auto value_of = [&](const AtomRef& atom) -> double {
    switch (atom->kind) {
      case Atom::Kind::symbol: {
        if (given != nullptr && given->contains(atom->name))
          return static_cast<double>(given->at(atom->name));
        const auto example = shapes != nullptr ? shapes->likely_value(Dim(atom)) : std::nullopt;
        return example.value_or(0) == 0 ? kTypicalSize : static_cast<double>(*example);
      }
      case Atom::Kind::index:
        return 0;
      case Atom::Kind::floor_div:
        return std::floor(estimate(atom->operand, shapes, given) /
                          std::max(estimate(atom->divisor, shapes, given), 1.0));
      default:
        return std::max(estimate(atom->operand, shapes, given), 0.0);
    }
  };
  auto sum = static_cast<double>(dim.constant_term());
  for (const Dim::Term& term : dim.terms()) {
    auto value = static_cast<double>(term.coefficient);
    for (const AtomRef& atom : term.factors) value *= value_of(atom);
    sum += value;
  }
  return sum;
}

std::int64_t likely_size(const Dim& size, const ShapeEnv& shapes) {
  return static_cast<std::int64_t>(std::fmin(std::fmax(estimate(size, &shapes), 0), 0x1p31));
}

}  // namespace canela::ir
