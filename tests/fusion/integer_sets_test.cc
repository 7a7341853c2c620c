#include "fusion/kernel/integer_sets.h"

#include <gtest/gtest.h>

#include <array>

namespace canela::fusion {
namespace {

using ir::Dim;

TEST(IntegerSets, UsesTheConditionsOfAGuard) {
  const Dim n = Dim::symbol("n");
  const Dim i = Dim::index(0, n + 4);
  IntegerSets sets;
  EXPECT_FALSE(sets.within(i - 4, n));
  EXPECT_TRUE(sets.within(i - 4, n, std::array{i - 4}));
  EXPECT_FALSE(sets.within(i - 4, n, std::array{i - 3}));
}

TEST(IntegerSets, ProvesWhatIntervalsCannot) {
  const Dim i = Dim::index(0, 100);
  const Dim gap = floor_div(i, 2) + floor_div(i + 1, 4) + floor_div(i + 3, 4) - i;  // Always 0.
  ASSERT_FALSE(provably_nonnegative(gap) && provably_nonnegative(-gap));
  IntegerSets sets;
  EXPECT_TRUE(sets.within(gap, 1));
  EXPECT_FALSE(sets.nonnegative(gap - 1));
}

TEST(IntegerSets, ClaimsNothingFalseOfProducts) {
  const Dim n = Dim::symbol("n");
  const Dim m = Dim::symbol("m");
  IntegerSets sets;
  EXPECT_FALSE(sets.nonnegative(n * m - n));
  EXPECT_FALSE(sets.nonnegative(Dim::signed_symbol("v") * n));
  EXPECT_TRUE(sets.nonnegative(n * m - 2, std::array{n * m - 3}));
}

}  // namespace
}  // namespace canela::fusion
