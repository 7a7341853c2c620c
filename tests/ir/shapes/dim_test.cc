#include "ir/shapes/dim.h"

#include <limits>

#include "tests/ir/shapes/random_dims.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

using namespace ir;
using testing::HasSubstr;
using testing::PrintToString;

const Dim kV = Dim::signed_symbol("v");

// Three symbols, three indices with random extents, and points at which all are in range.
struct Space {
  explicit Space(unsigned seed) : random(seed) {
    for (int id = 0; id < 3; ++id) {
      Shape extents = {random.between(2, 12), 4, kA, kB, kA * kB, kA + 1, floor_div(kA + 3, 2)};
      if (id > 0) extents.push_back(unknowns.back() + 1);
      unknowns.push_back(Dim::index(id, random.one_of(extents)));
    }
    while (points.size() < 24) {
      if (auto point = draw()) points.push_back(*std::move(point));
    }
  }

  // Proofs fail at the ends of a range first.
  std::optional<Bindings> draw() {
    Bindings point = {
        {"a", random.between(0, 7)}, {"b", random.between(0, 4)}, {"v", random.between(-9, 9)}};
    for (const Dim& index : std::span(unknowns).subspan(3)) {
      const int last = static_cast<int>(value_at(index.as_atom()->operand, point)) - 1;
      if (last < 0) return std::nullopt;
      point[index.str()] = random.one_of<int>({0, last, random.between(0, last)});
    }
    return point;
  }

  RandomDims random;
  Shape unknowns = {kA, kB, kV};
  std::vector<Bindings> points;
};

constexpr unsigned kSeeds = 3000;

TEST(DimProperty, SimplificationKeepsValues) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Space space(seed);
    const Expression e = space.random.expression(space.unknowns, 4);
    for (const Bindings& point : space.points) {
      const auto expected = e.plain(point);
      if (!expected) continue;
      ASSERT_EQ(value_at(e.dim, point), *expected)
          << "seed " << seed << ": " << e.text << " became " << e.dim.str() << " at "
          << PrintToString(point);
    }
  }
}

TEST(DimProperty, TheProverClaimsNoFalsehood) {
  unsigned proofs = 0;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Space space(seed);
    const Expression e = space.random.expression(space.unknowns, 3);
    std::vector<std::int64_t> values;
    for (const Bindings& point : space.points) {
      if (const auto value = e.plain(point)) values.push_back(*value);
    }
    if (values.empty()) continue;
    // The nearest false bounds are the hardest to refuse.
    const auto [least, most] = std::ranges::minmax(values);
    ASSERT_FALSE(provably_nonnegative(e.dim - least - 1)) << "seed " << seed << ": " << e.text;
    ASSERT_FALSE(provably_nonnegative(most - 1 - e.dim)) << "seed " << seed << ": " << e.text;
    proofs += provably_nonnegative(e.dim - least) ? 1 : 0;
  }
  EXPECT_GT(proofs, kSeeds / 4);
}

TEST(DimProperty, SubstitutionKeepsValues) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Space space(seed);
    const Dim index = space.unknowns.back();
    const Expression e = space.random.expression(space.unknowns, 3);
    const Expression for_symbol = space.random.expression(space.unknowns, 2);
    const Expression for_index = RandomDims::combine(
        '%', space.random.expression(space.unknowns, 2), leaf(index.as_atom()->operand));
    const Dim result = substitute(e.dim, {{kV, for_symbol.dim}, {index, for_index.dim}});
    for (const Bindings& point : space.points) {
      if (!for_symbol.plain(point) || !for_index.plain(point)) continue;
      Bindings moved = point;
      moved["v"] = *for_symbol.plain(point);
      moved[index.str()] = *for_index.plain(point);
      if (const auto expected = e.plain(moved)) {
        ASSERT_EQ(value_at(result, point), *expected) << "seed " << seed << ": " << e.text;
      }
    }
  }
}

TEST(DimProperty, DivisionAndEqualityAreConsistent) {
  for (unsigned seed = 0; seed < kSeeds / 4; ++seed) {
    Space space(seed);
    const Dim x = space.random.expression(space.unknowns, 2).dim;
    const Dim y = space.random.expression(space.unknowns, 2).dim;
    const auto [quotient, remainder] = divide(x, y);
    ASSERT_EQ((quotient * y + remainder).str(), x.str());
    ASSERT_EQ(((x + y) * (x - y)).hash(), (x * x - y * y).hash());
    if (y != 0) ASSERT_EQ(divide_exactly(x * y, y), x) << x.str() << " times " << y.str();
  }
}

TEST(DimProperty, TextRoundTrips) {
  const std::string header = "input %x: int64[a, b]\nelement v = %x[0]\n";
  for (unsigned seed = 0; seed < kSeeds / 4; ++seed) {
    const Dim dim = RandomDims(seed).expression({kA, kB, kV}, 4).dim;
    const auto graph = parse(header + "%0 = prim.dim(value=" + dim.str() + ") return");
    ASSERT_EQ(std::get<Dim>(graph->nodes()[0]->attributes[0]).str(), dim.str()) << "seed " << seed;
  }
}

TEST(Dim, UndoesRowMajorFlattening) {
  const Dim i = Dim::index(0, kA);
  const Dim j = Dim::index(1, kB);
  const Dim k = Dim::index(2, 8);
  const Dim flat = (i * kB + j) * 8 + k;
  EXPECT_EQ(mod(flat, 8), k);
  EXPECT_EQ(mod(floor_div(flat, 8), kB), j);
  EXPECT_EQ(floor_div(flat, 8 * kB), i);
  EXPECT_TRUE(provably_within(flat, kA * kB * 8));
  EXPECT_FALSE(provably_within(flat + 1, kA * kB * 8));
}

TEST(Dim, RoundsDivisionDown) {
  EXPECT_EQ(floor_div(-7, 2), -4);
  EXPECT_EQ(mod(-7, 2), 1);
  EXPECT_EQ(ceil_div(7, 2), 4);
}

TEST(Dim, ReportsOverflow) {
  const Dim huge = std::numeric_limits<std::int64_t>::max();
  EXPECT_THAT(error_of([&] { return huge + 1; }), HasSubstr("overflows 64 bits"));
  EXPECT_THAT(error_of([] { evaluate(kA * kA, Bindings{{"a", 1LL << 40}}); }),
              HasSubstr("overflows 64 bits"));
}

}  // namespace
}  // namespace canela::test
