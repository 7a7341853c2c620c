#include "fusion/kernel/integer_sets.h"

#include <fmt/format.h>
#include <isl/ctx.h>
#include <isl/options.h>
#include <isl/set.h>

#include <algorithm>
#include <vector>

#include "canela/error.h"
#include "ir/interrupt.h"

namespace canela::fusion {
namespace {

using ir::Atom;
using ir::Dim;

// A typical query takes a few thousand; this allows a few milliseconds.
constexpr unsigned long kMaxOperations = 100'000;
constexpr std::int64_t kMaxComplexity = 200;
// Large enough that no loop is empty after a few strides and slices.
constexpr std::int64_t kProbedSize = 1021;

// Writes dims as affine constraints. isl cannot multiply two unknowns, so a product, or a division
// by an unknown, becomes a variable of its own. That only adds points, so "empty" stays sound.
class SetWriter {
 public:
  void require_nonnegative(const Dim& dim) { add(affine(dim) + " >= 0"); }

  std::string text() const {
    return fmt::format("{{ [{}] : {} }}", fmt::join(names_, ", "),
                       fmt::join(constraints_, " and "));
  }

 private:
  void add(std::string constraint) { constraints_.push_back(std::move(constraint)); }

  std::string affine(const Dim& dim) {
    std::string sum = fmt::format("({}", dim.constant_term());
    for (const Dim::Term& term : dim.terms()) {
      sum += fmt::format(" + {}*{}", term.coefficient, variable(term.factors));
    }
    return sum + ")";
  }

  std::string variable(const std::vector<ir::AtomRef>& factors) {
    const Dim monomial({{1, factors}}, 0);
    if (const auto found = variables_.find(monomial); found != variables_.end()) {
      return found->second;
    }
    std::string name = fmt::format("x{}", names_.size());
    names_.push_back(name);
    variables_.emplace(monomial, name);
    if (std::ranges::all_of(factors, &Atom::nonnegative)) add(name + " >= 0");
    if (factors.size() == 1) define(name, *factors.front());
    return name;
  }

  void define(const std::string& name, const Atom& atom) {
    if (atom.kind == Atom::Kind::index) {
      add(fmt::format("{} < {}", name, affine(atom.operand)));
    } else if (atom.kind == Atom::Kind::positive_part) {
      add(fmt::format("{0} >= {1} and ({0} = 0 or {0} = {1})", name, affine(atom.operand)));
    } else if (atom.kind == Atom::Kind::floor_div && atom.divisor.as_constant()) {
      add(fmt::format("{0}*{1} <= {2} and {2} < {0}*{1} + {0}", atom.divisor.constant_term(), name,
                      affine(atom.operand)));
    }
  }

  std::unordered_map<Dim, std::string> variables_;
  std::vector<std::string> names_;
  std::vector<std::string> constraints_;
};

// Most questions that the prover cannot answer have the answer no, and a corner of the loops shows
// that a hundred times sooner than isl.
bool fails_at_a_corner(const Dim& dim, std::span<const Dim> given) {
  for (const bool is_last : {false, true}) {
    const std::function<std::int64_t(const Atom&)> value_of = [&](const Atom& leaf) {
      if (leaf.kind == Atom::Kind::symbol) return kProbedSize;
      return is_last ? evaluate(leaf.operand, value_of) - 1 : 0;
    };
    const auto holds = [&](const Dim& fact) { return evaluate(fact, value_of) >= 0; };
    try {
      if (!holds(dim) && std::ranges::all_of(given, holds)) return true;
    } catch (const Error&) {
      return false;  // It overflowed.
    }
  }
  return false;
}

}  // namespace

bool IntegerSets::nonnegative(const Dim& dim, std::span<const Dim> given) {
  check_interrupt();
  if (provably_nonnegative(dim)) return true;
  if (dim.as_constant() || dim.complexity() > kMaxComplexity) return false;
  if (fails_at_a_corner(dim, given)) return false;
  SetWriter counterexamples;
  counterexamples.require_nonnegative(-1 - dim);
  for (const Dim& fact : given) {
    if (fact.complexity() <= kMaxComplexity) counterexamples.require_nonnegative(fact);
  }
  const auto [answer, is_new] = answers_.emplace(counterexamples.text(), false);
  if (is_new) answer->second = is_empty(answer->first);
  return answer->second;
}

bool IntegerSets::is_empty(const std::string& set) {
  if (!context_) {
    context_.reset(isl_ctx_alloc(), isl_ctx_free);
    isl_options_set_on_error(context_.get(), ISL_ON_ERROR_CONTINUE);
    isl_ctx_set_max_operations(context_.get(), kMaxOperations);
  }
  isl_ctx_reset_error(context_.get());
  isl_ctx_reset_operations(context_.get());
  // Parsing already simplifies, so either call may run into the cap and give no answer.
  isl_set* points = isl_set_read_from_str(context_.get(), set.c_str());
  const bool empty = isl_set_is_empty(points) == isl_bool_true;
  isl_set_free(points);
  return empty && isl_ctx_last_error(context_.get()) == isl_error_none;
}

}  // namespace canela::fusion
