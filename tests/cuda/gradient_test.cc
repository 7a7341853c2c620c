#include <set>

#include "tests/cuda/support.h"
#include "tests/decomp/gradient_cases.h"
#include "tests/fuzz/gradient_check.h"

namespace canela::test {
namespace {

TEST(Gradients, MatchTheInterpreter) {
  const std::set<std::string> chosen = {"matmul",     "gathers",      "observed_size",
                                        "batch_norm", "conv_strided", "pool_overlapping"};
  for (const auto& [name, text] : gradient_cases()) {
    if (!chosen.contains(name)) continue;
    const auto program = Access::graph(program_of(text));
    const std::vector calls{gradient_inputs(*program, 3), gradient_inputs(*program, 5)};
    EXPECT_EQ(fuzz::check_gradients(program, calls, {.options = {.device = "cuda"}}, 1e-10), 1)
        << name;
  }
}

}  // namespace
}  // namespace canela::test
