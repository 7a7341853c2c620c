#include "ir/shapes/shape_env.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/checked_int.h"
#include "ir/error.h"
#include "ir/shapes/estimate.h"

namespace canela::ir {
namespace {

// Nested slices double a size expression each time; real sizes stay far below this.
constexpr std::int64_t kLargestInlineSize = 24;

// A substitution inside a quotient may yield another solved atom. Stopping early is still sound.
constexpr int kResolveRounds = 4;

// 1 where `size` is 1, else 0.
Dim is_one(const Dim& size) { return 2 * min(size, 1) - min(size, 2); }

Dim unknown_part(const Dim& dim) { return {{dim.terms().begin(), dim.terms().end()}, 0}; }

}  // namespace

void ShapeEnv::add_input(std::string name, Type type) {
  if (type.shape.size() > kMaxRank) {
    fail("input '{}': expected a rank of at most {}, got {}", name, kMaxRank, type.shape.size());
  }
  for (const Dim& size : type.shape) {
    const Atom* symbol = size.as_atom();
    if (symbol != nullptr && symbol->kind == Atom::Kind::symbol) {
      introduce(size, Source::input);
    } else if (size.as_constant().value_or(-1) < 0) {
      fail("input '{}': expected a name or a size of at least 0, got {}", name, size.str());
    }
  }
  signature_.inputs.push_back({std::move(name), std::move(type)});
  if (assumptions_.example && assumptions_.example->size() == signature_.inputs.size()) {
    example_ = signature_.bind_inputs(*assumptions_.example);
  }
}

Dim ShapeEnv::resolve(const Dim& dim) const {
  if (solved_.empty() || dim.as_constant()) return dim;
  Dim resolved = dim;
  for (int round = 0; round < kResolveRounds; ++round) {
    Dim next = substitute(resolved, solved_);
    if (next == resolved) break;
    resolved = std::move(next);
  }
  return resolved;
}

Shape ShapeEnv::resolve(Shape shape) const {
  for (Dim& dim : shape) dim = resolve(dim);
  return shape;
}

bool ShapeEnv::known_equal(const Dim& a, const Dim& b) const {
  if (a == b) return true;
  const Dim difference = resolve(a) - resolve(b);
  return difference == 0 || zeros_.contains(difference) || zeros_.contains(-difference);
}

bool ShapeEnv::known_at_least(const Dim& a, const Dim& b) const {
  const Dim difference = resolve(a) - resolve(b);
  if (provably_nonnegative(difference) || known_equal(a, b)) return true;
  const auto bound = lower_bounds_.find(unknown_part(difference));
  return bound != lower_bounds_.end() &&
         bound->second >= checked_mul(difference.constant_term(), -1);
}

bool ShapeEnv::known_different(const Dim& a, const Dim& b) const {
  return known_at_least(a, b + 1) || known_at_least(b, a + 1);
}

std::string ShapeEnv::describe(const Shape& shape) {
  return described_.emplace(to_string(shape), shape).first->first;
}

void ShapeEnv::require_equal(const Dim& actual, const Dim& expected, std::string_view what) {
  if (known_equal(actual, expected)) return;
  const Dim a = resolve(actual);
  const Dim b = resolve(expected);
  if (known_different(a, b)) fail("{}: expected {}, got {}", what, b.str(), a.str());
  record(Clause::Kind::equal, a, b, what);
}

void ShapeEnv::require_at_least(const Dim& actual, const Dim& least, std::string_view what) {
  if (known_at_least(actual, least)) return;
  const Dim a = resolve(actual);
  const Dim b = resolve(least);
  if (known_at_least(b, a + 1)) fail("{}: expected at least {}, got {}", what, b.str(), a.str());
  record(Clause::Kind::at_least, a, b, what);
}

void ShapeEnv::require_one_or_equal(const Dim& actual, const Dim& expected, std::string_view what) {
  if (known_equal(actual, 1) || known_equal(actual, expected)) return;
  const Dim a = resolve(actual);
  const Dim b = resolve(expected);
  if (a.as_constant() && b.as_constant())
    fail("{}: expected {} or 1, got {}", what, b.str(), a.str());
  const auto is_same = [&](const Clause& clause) {
    return clause.kind == Clause::Kind::expandable && resolve(clause.a) == a &&
           resolve(clause.b) == b;
  };
  if (std::ranges::none_of(signature_.clauses, is_same))
    record(Clause::Kind::expandable, a, b, what);
}

Dim ShapeEnv::exact_quotient(const Dim& size, const Dim& divisor, std::string_view what) {
  const Dim a = resolve(size);
  const Dim b = resolve(divisor);
  if (b.as_constant().value_or(1) > 0) {
    // A divisor that cancels may be 0 in a call: an empty batch reshaped with -1 stays empty.
    if (auto quotient = divide_exactly(a, b)) return *std::move(quotient);
  }
  if (b.as_constant().value_or(1) <= 0 || (a.as_constant() && b.as_constant())) {
    fail("{}: expected a multiple of {}, got {}", what, b.str(), a.str());
  }
  record(Clause::Kind::divisible, a, b, what);
  return resolve(define(floor_div(a, b)));
}

Dim ShapeEnv::broadcast(Dim a, Dim b, std::string_view what) {
  a = resolve(a);
  b = resolve(b);
  if (known_equal(b, 1) || known_equal(a, b)) return a;
  if (known_equal(a, 1)) return b;
  if (a.as_constant() && b.as_constant()) {
    fail("{}: expected {} or 1, got {}", what, a.str(), b.str());
  }
  const auto x = example_value(a);
  const auto y = example_value(b);
  const bool has_no_case = x && y ? x != y && x != 1 && y != 1 : known_different(a, b);
  if (assumptions_.general_broadcasts || has_no_case || level_of(a) + level_of(b) > 0) {
    record(Clause::Kind::broadcast, b, a, what);
    if (a.as_constant()) return a;
    return b.as_constant() ? b : define(a + (b - a) * is_one(a));
  }
  if (x == y) {
    guard(Clause::Kind::equal, a, b);
    return resolve(a);
  }
  guard(Clause::Kind::equal, x == 1 ? a : b, 1);
  return resolve(x == 1 ? b : a);
}

bool ShapeEnv::decide_at_least(const Dim& a, const Dim& b, bool likely) {
  if (known_at_least(a, b)) return true;
  if (known_at_least(b, a + 1)) return false;
  const auto difference = example_value(a - b);
  const bool answer = difference ? *difference >= 0 : likely;
  guard(Clause::Kind::at_least, answer ? a : b, answer ? b : a + 1);
  return answer;
}

bool ShapeEnv::decide_equal(const Dim& a, const Dim& b, bool likely) {
  if (known_equal(a, b)) return true;
  const Dim difference = resolve(a - b);
  const Dim distance = max(difference, -difference);
  if (known_different(a, b)) return false;
  const auto example = example_value(difference);
  const bool answer = example ? *example == 0 : likely;
  if (answer) {
    guard(Clause::Kind::equal, a, b);
  } else {
    guard(Clause::Kind::at_least, distance, 1);
  }
  return answer;
}

std::int64_t ShapeEnv::specialize(const Dim& dim, std::string_view what) {
  if (const auto constant = resolve(dim).as_constant()) return *constant;
  const auto value = example_value(dim);
  if (!value && level_of(dim) > 0) unsupported("{} depends on data", what);
  if (!value) throw NeedsExample(fmt::format("{}: {} is known only at a call", op_, what));
  guard(Clause::Kind::equal, dim, *value);
  return *value;
}

Dim ShapeEnv::input_element(std::size_t input, std::int64_t position) {
  for (const Signature::Element& element : signature_.elements) {
    if (element.input == input && element.position == position) return resolve(element.symbol);
  }
  const std::string name = fresh_name("value");
  replay({Dim::signed_symbol(name), input, position});
  return signature_.elements.back().symbol;
}

Dim ShapeEnv::observe(bool is_signed, std::string_view what) {
  Dim symbol =
      is_signed ? Dim::signed_symbol(fresh_name("value")) : Dim::symbol(fresh_name("count"));
  record(Clause::Kind::observe, symbol, 0, what);
  return symbol;
}

std::size_t ShapeEnv::level_of(const Dim& dim) const {
  std::size_t level = 0;
  if (levels_.empty()) return level;
  for_each_atom(dim, [&](const AtomRef& atom) {
    const auto found = levels_.find(atom->name);
    if (found != levels_.end()) level = std::max(level, found->second);
  });
  return level;
}

void ShapeEnv::replay(const Signature::Element& element) {
  const auto& [name, type] = signature_.inputs.at(element.input);
  const std::int64_t position = element.position;
  if (is_float(type.dtype) || position < 0 || known_at_least(position, product(type.shape))) {
    fail("input '{}': expected integers with an element {}, got {}", name, position, type.str());
  }
  introduce(element.symbol, Source::element);
  signature_.elements.push_back(element);
  if (example_ && assumptions_.example) {
    example_->merge(signature_.bind_inputs(*assumptions_.example));
  }
}

void ShapeEnv::replay(const Clause& clause) {
  if (clause.is_guard && clause.kind != Clause::Kind::equal &&
      clause.kind != Clause::Kind::at_least) {
    fail("expected == or >= in a guard");
  }
  if (clause.kind == Clause::Kind::equal && known_different(clause.a, clause.b)) {
    fail("{} can never equal {}", clause.a.str(), clause.b.str());
  }
  if (clause.kind == Clause::Kind::at_least && known_at_least(clause.b, clause.a + 1)) {
    fail("{} can never be at least {}", clause.a.str(), clause.b.str());
  }
  if (!fits_example(clause)) {
    fail("these inputs fail a guard: the program was specialized for other sizes");
  }
  append(clause);
}

Dim ShapeEnv::abbreviate(const Dim& size) {
  Dim resolved = resolve(size);
  return resolved.complexity() > kLargestInlineSize ? define(resolved) : resolved;
}

std::optional<std::int64_t> ShapeEnv::example_value(const Dim& dim) const {
  if (!example_ || level_of(dim) > assumptions_.observed.size()) return std::nullopt;
  return evaluate(dim, *example_);
}

std::optional<std::int64_t> ShapeEnv::likely_value(const Dim& symbol) const {
  if (typical_.contains(symbol)) return std::nullopt;
  if (example_) return example_value(symbol);
  const auto found = assumptions_.likely.find(symbol.str());
  return found == assumptions_.likely.end() ? std::nullopt : std::optional(found->second);
}

void ShapeEnv::release_example() { assumptions_.example.reset(); }

void ShapeEnv::record(Clause::Kind kind, const Dim& a, const Dim& b, std::string_view what) {
  if (recorded_.contains({kind, a.str(), b.str()})) return;
  Clause clause{kind, a, b, false, std::string(what)};
  for (const auto& [text, shape] : described_) {
    if (what.find(text) != std::string_view::npos) clause.shapes.push_back(shape);
  }
  fits_example(clause);
  if (!op_.empty()) clause.what = fmt::format("{}: {}", op_, what);
  append(std::move(clause));
}

void ShapeEnv::guard(Clause::Kind kind, const Dim& a, const Dim& b) {
  append({kind, resolve(a), resolve(b), true});
}

// Runs the clause on the example. True also if there is none, or it lacks an observed size.
bool ShapeEnv::fits_example(const Clause& clause) {
  if (clause.kind == Clause::Kind::observe) {
    if (example_ && observations_ < assumptions_.observed.size()) {
      (*example_)[clause.a.str()] = assumptions_.observed[observations_];
    }
    return true;
  }
  const std::size_t level = std::max(level_of(clause.a), level_of(clause.b));
  return !example_ || level > assumptions_.observed.size() || signature_.apply(clause, *example_);
}

// Every fact is learned from a clause here, so replaying the clauses restores the ShapeEnv.
void ShapeEnv::append(Clause clause) {
  auto& [kind, a, b, is_guard, what, shapes, level] = clause;
  level = kind == Clause::Kind::observe ? ++observations_ : std::max(level_of(a), level_of(b));
  // A message cannot show sizes that are not yet known.
  std::erase_if(shapes, [&](const Shape& shape) {
    return std::ranges::any_of(shape, [&](const Dim& size) { return level_of(size) > level; });
  });
  recorded_.emplace(kind, a.str(), b.str());
  if (kind == Clause::Kind::equal) {
    learn_zero(resolve(a) - resolve(b));
  } else if (kind == Clause::Kind::at_least) {
    learn_nonnegative(resolve(a) - resolve(b));
  } else if (kind == Clause::Kind::define) {
    introduce(a, Source::definition);
    defined_.emplace(b, a);
    if (!assumptions_.likely.empty()) assumptions_.likely[a.str()] = likely_size(b, *this);
    if (level > 0) levels_[a.str()] = level;
  } else if (kind == Clause::Kind::observe) {
    introduce(a, Source::observation);
    levels_[a.str()] = level;
  }
  signature_.clauses.push_back(std::move(clause));
  learn_exact_quotient();
}

// Learns `a == q * b` once `a` is checked to be divisible by `b`, and the symbol `q` is defined as
// their quotient. `exact_quotient` leaves that check last, or just before the definition.
void ShapeEnv::learn_exact_quotient() {
  auto clause = signature_.clauses.rbegin();
  if (clause->kind == Clause::Kind::define) ++clause;
  if (clause == signature_.clauses.rend() || clause->kind != Clause::Kind::divisible) return;
  const auto quotient = defined_.find(floor_div(clause->a, clause->b));
  if (quotient != defined_.end()) learn_zero(resolve(clause->a - quotient->second * clause->b));
}

void ShapeEnv::learn_nonnegative(const Dim& difference) {
  if (difference.as_constant()) return;
  const std::int64_t least = checked_mul(difference.constant_term(), -1);
  std::int64_t& bound = lower_bounds_.try_emplace(unknown_part(difference), least).first->second;
  bound = std::max(bound, least);
}

// Learns `difference == 0` by solving for the youngest atom that is a term by itself, so that sizes
// keep the first input's names.
void ShapeEnv::learn_zero(const Dim& difference) {
  Substitution solution;
  Age best_age;
  for (const Dim::Term& term : difference.terms()) {
    if (term.factors.size() != 1) continue;
    const auto reduced = divide_exactly(difference, term.coefficient);
    if (!reduced) continue;
    const Atom& atom = *term.factors.front();
    const Dim unknown(term.factors.front());
    const Dim value = unknown - *reduced;
    if (contains(value, unknown) || (atom.nonnegative && !provably_nonnegative(value))) continue;
    // Otherwise a kernel could need a size before it is observed, or run before this is checked.
    if (level_of(value) != level_of(unknown)) continue;
    const auto age = age_.find(atom.name);
    const Age atom_age = age == age_.end() ? Age(Source::compound, 0) : age->second;
    if (solution.empty() || atom_age > best_age) {
      solution = {{unknown, value}};
      best_age = atom_age;
    }
  }
  if (!solution.empty()) return eliminate(solution.begin()->first, solution.begin()->second);
  if (!difference.as_constant()) zeros_.insert(difference);
}

// Restates every fact without `unknown`.
void ShapeEnv::eliminate(const Dim& unknown, const Dim& value) {
  std::vector<Dim> affected;
  for (const Dim& zero : zeros_) {
    if (contains(zero, unknown)) affected.push_back(zero);
  }
  std::erase_if(zeros_, [&](const Dim& zero) { return contains(zero, unknown); });
  // A compound atom may change its spelling, or turn up in its own solution.
  const auto is_affected = [&](const auto& entry) {
    const auto& [atom, solution] = entry;
    return !atom.as_atom()->is_leaf() && (contains(atom, unknown) || contains(solution, unknown));
  };
  for (const auto& entry : solved_) {
    if (is_affected(entry)) affected.push_back(entry.first - entry.second);
  }
  std::erase_if(solved_, is_affected);
  solved_.emplace(unknown, value);
  for (auto& [atom, solution] : solved_) {
    if (contains(solution, unknown)) solution = resolve(solution);
  }
  for (const auto& [dim, least] : std::exchange(lower_bounds_, {})) {
    learn_nonnegative(resolve(dim) - least);
  }
  std::ranges::sort(affected, [](const Dim& a, const Dim& b) { return compare(a, b) < 0; });
  for (const Dim& zero : affected) {
    // Solving again terminates only if a symbol was eliminated, since those are finitely many.
    if (unknown.as_atom()->is_leaf()) {
      learn_zero(resolve(zero));
    } else if (const Dim restated = resolve(zero); !restated.as_constant()) {
      zeros_.insert(restated);
    }
  }
}

Dim ShapeEnv::define(const Dim& value) {
  if (const auto found = defined_.find(value); found != defined_.end()) {
    return resolve(found->second);
  }
  Dim symbol = Dim::symbol(fresh_name("size"));
  record(Clause::Kind::define, symbol, value, "");
  if (!example_)
    assumptions_.likely[symbol.str()] =
        std::llround(std::clamp(estimate(value, this), -0x1p62, 0x1p62));
  return symbol;
}

std::string ShapeEnv::fresh_name(const std::string& stem) const {
  for (std::size_t number = signature_.elements.size() + defined_.size() + observations_;;
       ++number) {
    std::string name = stem + std::to_string(number);
    if (!age_.contains(name)) return name;
  }
}

void ShapeEnv::introduce(const Dim& symbol, Source source) {
  age_.emplace(symbol.str(), Age(source, age_.size()));
}

}  // namespace canela::ir
