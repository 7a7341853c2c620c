#include "decomp/decompose.h"

#include <gtest/gtest.h>

TEST(Decompose, PassesAnEmptyProgram) {
  EXPECT_TRUE(canela::decomp::decompose(canela::ir::Graph())->nodes().empty());
}
