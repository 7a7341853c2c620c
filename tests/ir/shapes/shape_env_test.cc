#include "ir/shapes/shape_env.h"

#include "tests/ir/shapes/random_dims.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

using namespace ir;
using testing::HasSubstr;
using testing::IsEmpty;

const Dim kC = Dim::symbol("c");

ShapeEnv three_sizes(Assumptions assumptions = {}) {
  ShapeEnv shapes(std::move(assumptions));
  shapes.add_input("x", {u8, {kA, kB, kC}});
  return shapes;
}

std::vector<Tensor> call(std::int64_t a, std::int64_t b, std::int64_t c) {
  return {make_literal(u8, {a, b, c})};
}

// A ShapeEnv under random requirements, beside the calls that meet them by plain arithmetic.
class Trial {
 public:
  explicit Trial(unsigned seed) : random_(seed) {
    for (int i = 0; i < 5 * 5 * 5; ++i)
      all_.push_back({{"a", i / 25}, {"b", i / 5 % 5}, {"c", i % 5}});
    valid_ = all_;
  }

  // False if the requirement is refused at once.
  bool require_something() {
    const Expression x = size();
    const Expression y = size();
    const int kind = random_.between(0, 4);
    const Expression divisor = leaf(random_.one_of<Dim>({2, 3, kA + 1, kB + 1}));
    std::erase_if(valid_, [&](const Bindings& point) {
      const std::int64_t a = *x.plain(point);
      const std::int64_t b = *y.plain(point);
      if (kind == 0) return a < b;
      if (kind == 1) return a % *divisor.plain(point) != 0;
      return a != b && (kind != 2 || (a != 1 && b != 1));
    });
    try {
      if (kind == 0) shapes_.require_at_least(x.dim, y.dim, "size");
      if (kind == 1) {
        sizes_.push_back(RandomDims::combine('/', x, divisor));
        sizes_.back().dim = shapes_.exact_quotient(x.dim, divisor.dim, "size");
      }
      if (kind == 2) {
        const auto larger = [=](auto& at) { return x.plain(at) == 1 ? y.plain(at) : x.plain(at); };
        sizes_.push_back({shapes_.broadcast(x.dim, y.dim, "size"), larger, "broadcast"});
      }
      if (kind > 2) shapes_.require_equal(x.dim, y.dim, "size");
    } catch (const Error& error) {
      EXPECT_THAT(valid_, IsEmpty()) << error.what();
      return false;
    }
    sizes_.insert(sizes_.end(), {x, y});
    return true;
  }

  void expect_exactly_the_valid_calls_to_bind() const {
    Shape resolved;
    for (const Expression& size : sizes_) resolved.push_back(shapes_.resolve(size.dim));
    for (const Bindings& point : all_) {
      const auto bindings = bind(point);
      ASSERT_EQ(bindings.has_value(), std::ranges::count(valid_, point) == 1);
      for (std::size_t i = 0; bindings && i < sizes_.size(); ++i) {
        ASSERT_EQ(evaluate(resolved[i], *bindings), sizes_[i].plain(point)) << sizes_[i].text;
      }
    }
  }

  void expect_what_is_known_to_hold() {
    for (int i = 0; i < 8; ++i) {
      const Expression& x = random_.one_of(sizes_);
      const Expression& y = random_.one_of(sizes_);
      const bool equal = shapes_.known_equal(x.dim, y.dim);
      const bool at_least = shapes_.known_at_least(x.dim, y.dim);
      for (const Bindings& point : valid_) {
        ASSERT_TRUE(!equal || x.plain(point) == y.plain(point)) << x.text << " == " << y.text;
        ASSERT_TRUE(!at_least || x.plain(point) >= y.plain(point)) << x.text << " >= " << y.text;
      }
    }
  }

  void expect_a_replay_to_know_the_same() const {
    if (valid_.empty()) return;
    ShapeEnv replayed = three_sizes();
    for (const Signature::Clause& clause : shapes_.signature().clauses) {
      replayed.replay(clause);
    }
    for (const Expression& size : sizes_) {
      const Dim resolved = shapes_.resolve(size.dim);
      ASSERT_EQ(replayed.resolve(size.dim).str(), resolved.str());
      ASSERT_EQ(shapes_.resolve(resolved).str(), resolved.str());
    }
  }

  // Passes rebuild graphs on a copy of the ShapeEnv, and must not add checks by doing so.
  void expect_equalities_to_stay_known() const {
    for (const Signature::Clause& clause : shapes_.signature().clauses) {
      if (clause.kind != Signature::Clause::Kind::equal || valid_.empty()) continue;
      ASSERT_TRUE(shapes_.known_equal(clause.a, clause.b))
          << clause.a.str() << " == " << clause.b.str();
    }
  }

 private:
  // Never negative, and with no divisor that may be 0.
  Expression size() {
    const Expression& x = random_.one_of(sizes_);
    const char op = random_.one_of<char>({' ', ' ', ' ', '+', '*', '/', '%', '<', '>'});
    if (op == ' ') return x;
    const bool constant = op == '/' || op == '%' || random_.between(0, 1) == 0;
    return RandomDims::combine(op, x,
                               constant ? leaf(random_.between(1, 3)) : random_.one_of(sizes_));
  }

  std::optional<Bindings> bind(const Bindings& point) const {
    try {
      return shapes_.signature().bind(call(point.at("a"), point.at("b"), point.at("c")));
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  RandomDims random_;
  ShapeEnv shapes_ = three_sizes({.general_broadcasts = true});
  std::vector<Expression> sizes_ = {leaf(kA), leaf(kB), leaf(kC), leaf(2)};
  std::vector<Bindings> all_;
  std::vector<Bindings> valid_;
};

TEST(ShapeEnvProperty, AgreesWithPlainIntegers) {
  for (unsigned seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE(testing::Message() << "seed " << seed);
    Trial trial(seed);
    bool accepted = true;
    for (unsigned i = 0; i <= seed % 4 && accepted; ++i) accepted = trial.require_something();
    if (!accepted) continue;
    trial.expect_exactly_the_valid_calls_to_bind();
    trial.expect_what_is_known_to_hold();
    trial.expect_a_replay_to_know_the_same();
    trial.expect_equalities_to_stay_known();
  }
}

TEST(ShapeEnv, KeepsTheOldestNameAndExplainsAFailedCheck) {
  ShapeEnv shapes = three_sizes();
  shapes.set_op("add");
  shapes.require_equal(kA, kC, "the size of axis 0");
  EXPECT_EQ(shapes.resolve(kC), kA);
  EXPECT_EQ(error_of([&] { shapes.signature().bind(call(2, 1, 3)); }),
            "add: the size of axis 0: expected 3 (c), got 2 (a); a is axis 0 of input 'x', c is "
            "axis 2 of input 'x'");
}

TEST(ShapeEnv, GuardsABroadcastOnTheExample) {
  ShapeEnv shapes = three_sizes({.example = call(1, 4, 4)});
  EXPECT_EQ(shapes.broadcast(kA, kB, "size"), kB);
  EXPECT_TRUE(shapes.signature().bind(call(1, 9, 0)));
  EXPECT_FALSE(shapes.signature().bind(call(9, 9, 0)));
}

TEST(ShapeEnv, NeverGuardsOnAnImpossibleBroadcast) {
  ShapeEnv shapes = three_sizes();
  const Dim size = shapes.broadcast(kA, kA + 1, "size");
  EXPECT_EQ(evaluate(size, shapes.signature().bind(call(1, 0, 0)).value()), 2);
  EXPECT_EQ(evaluate(size, shapes.signature().bind(call(0, 0, 0)).value()), 0);
}

TEST(ShapeEnv, SolvesAnEqualityWithACommonFactor) {
  ShapeEnv shapes = three_sizes();
  shapes.require_equal(4 * kC, 12 * kA * kB, "size");
  EXPECT_EQ(shapes.resolve(kC), 3 * kA * kB);
}

TEST(ShapeEnv, RefusesANegativeDefinedSize) {
  const auto graph = parse("input %x: uint8[a, b, c] define d = a - b return");
  EXPECT_THAT(error_of([&] { graph->signature().bind(call(1, 2, 0)); }),
              HasSubstr("expected at least 0, got -1 (a - b)"));
}

}  // namespace
}  // namespace canela::test
