#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

#include "canela/error.h"
#include "canela/tensor.h"
#include "ir/shapes/dim.h"
#include "ir/shapes/signature.h"

namespace canela::ir {

/// How inference settles what the shapes alone leave open.
struct Assumptions {
  /// The call to compile for. Without one, the likely case is assumed.
  std::optional<std::vector<Tensor>> example = {};
  /// The results of the first few `prim.observe` ops in the example call.
  std::vector<std::int64_t> observed = {};
  /// Compile each unresolved broadcast for all of its cases at once, with no guard.
  bool general_broadcasts = false;
  /// Sizes for cost models to go by where there is no example. Nothing is guarded on them.
  Bindings likely = {};
};

/// The program cannot be inferred until a call shows a value, such as an axis held in an input.
class NeedsExample : public Error {
 public:
  using Error::Error;
};

/// What is known about a graph's symbols. A requirement that is false throws at once; one that
/// cannot be proved joins the Signature as a check, and is known from then on.
///
/// `what` names the quantity in the user's terms, such as "the size of axis 1".
class ShapeEnv {
 public:
  explicit ShapeEnv(Assumptions assumptions = {}) : assumptions_(std::move(assumptions)) {}

  const Signature& signature() const { return signature_; }
  void add_input(std::string name, Type type);
  /// Adds an unnamed input whose sizes may be any expressions over symbols that are already bound.
  void add_bound_input(Type type) { signature_.inputs.push_back({"", std::move(type)}); }
  /// Drops the inputs from position `count` on, which must come from `add_bound_input`.
  void keep_inputs(std::size_t count) { signature_.inputs.resize(count); }
  /// Sets the op that error messages name.
  void set_op(std::string op) { op_ = std::move(op); }

  /// Spells a shape for use in a `what`. A failing call's message shows its actual sizes instead.
  std::string describe(const Shape& shape);

  /// Applies every equality learned so far.
  Dim resolve(const Dim& dim) const;
  Shape resolve(Shape shape) const;
  bool known_equal(const Dim& a, const Dim& b) const;
  bool known_at_least(const Dim& a, const Dim& b) const;

  void require_equal(const Dim& actual, const Dim& expected, std::string_view what);
  void require_at_least(const Dim& actual, const Dim& least, std::string_view what);
  void require_one_or_equal(const Dim& actual, const Dim& expected, std::string_view what);
  /// `size / divisor` for a size that must be a multiple of a positive divisor.
  Dim exact_quotient(const Dim& size, const Dim& divisor, std::string_view what);
  /// The size that `a` and `b` broadcast to. Afterwards each is known to equal it or 1, unless
  /// broadcasts are general, as they always are for observed sizes.
  Dim broadcast(Dim a, Dim b, std::string_view what);

  /// Whether `a >= b`, or `a == b`. If that cannot be proved, the answer is the example's, or else
  /// `likely`, and becomes a guard. A failed guard costs a compilation, so prefer min and max.
  bool decide_at_least(const Dim& a, const Dim& b, bool likely);
  bool decide_equal(const Dim& a, const Dim& b, bool likely);
  /// The value of `dim`, guarded unless constant. Throws NeedsExample if no example call gives it.
  std::int64_t specialize(const Dim& dim, std::string_view what);

  /// A symbol for one element of an integer input, which each call reads.
  Dim input_element(std::size_t input, std::int64_t position);
  /// A symbol for a number that the call computes, which a `prim.observe` must then give.
  Dim observe(bool is_signed, std::string_view what);
  /// How many sizes must be observed before `dim` has a value.
  std::size_t level_of(const Dim& dim) const;
  /// `size` itself, or a symbol for it once it is so large that nesting it would be costly.
  Dim abbreviate(const Dim& size);

  /// Appends an entry of another Signature, and learns the same facts from it as its ShapeEnv did.
  void replay(const Signature::Element& element);
  void replay(const Signature::Clause& clause);

  /// The value in the example call, if there is one.
  std::optional<std::int64_t> example_value(const Dim& dim) const;
  bool has_example() const { return example_.has_value(); }
  /// A symbol's value in the example call, or else among the likely sizes.
  std::optional<std::int64_t> likely_value(const Dim& symbol) const;
  /// Makes `likely_value` give nothing for the symbol, whatever the example has.
  void expect_typical(const Dim& symbol) { typical_.insert(symbol); }
  /// Forgets the example's tensors, and keeps the sizes read from them.
  void release_example();

 private:
  using Clause = Signature::Clause;
  // Equalities are solved for the youngest symbol. The source counts first, so that the outcome
  // depends on the Signature alone.
  enum class Source : std::uint8_t { input, element, observation, definition, compound };
  using Age = std::pair<Source, std::size_t>;

  void record(Clause::Kind kind, const Dim& a, const Dim& b, std::string_view what);
  void guard(Clause::Kind kind, const Dim& a, const Dim& b);
  bool known_different(const Dim& a, const Dim& b) const;
  void learn_nonnegative(const Dim& difference);
  void learn_zero(const Dim& difference);
  void eliminate(const Dim& unknown, const Dim& value);
  void learn_exact_quotient();
  Dim define(const Dim& value);
  std::string fresh_name(const std::string& stem) const;
  void introduce(const Dim& symbol, Source source);
  void append(Clause clause);
  bool fits_example(const Clause& clause);

  Assumptions assumptions_;
  Signature signature_;
  std::string op_;
  std::unordered_map<std::string, Shape> described_;
  std::optional<Bindings> example_;
  Substitution solved_;
  Substitution defined_;  // From a value to its symbol.
  std::set<std::tuple<Clause::Kind, std::string, std::string>> recorded_;
  std::unordered_set<Dim> zeros_;
  std::unordered_set<Dim> typical_;
  std::unordered_map<Dim, std::int64_t> lower_bounds_;  // The keys have no constant term.
  std::unordered_map<std::string, Age> age_;
  std::size_t observations_ = 0;
  std::unordered_map<std::string, std::size_t> levels_;  // By symbol; absent means level 0.
};

}  // namespace canela::ir
