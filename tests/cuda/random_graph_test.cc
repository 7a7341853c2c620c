// Random graphs on device "cuda" against the interpreter. CANELA_FUZZ_FIRST and CANELA_FUZZ_COUNT
// choose the seeds.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstring>

#include "canela/error.h"
#include "driver/api/compiled.h"
#include "ir/interpreter/interpreter.h"
#include "tests/cuda/support.h"
#include "tests/fuzz/gradient_check.h"
#include "tests/fuzz/random_check.h"

namespace canela::fuzz {
namespace {

using test::Alignment;

constexpr std::uint64_t kDefaultSeeds = 16;

/// With NaNs and wild indices in its inputs a call may refuse, but must stay within its memory.
void run_on_noise(const Executable& executable, const std::vector<Tensor>& inputs,
                  const std::vector<Tensor>& outputs) {
  std::vector<Tensor> noise = noise_like(inputs);
  // Kernels may take a bool to be 0 or 1.
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].dtype() == boolean) noise[i] = inputs[i];
  }
  try {
    test::run_uploaded(executable, noise, outputs, Alignment::vector);
  } catch (const Error& error) {
    if (std::strstr(error.what(), "an index is out of range") == nullptr) throw;
  }
}

void check(std::uint64_t seed, const RandomGraph& random, const std::vector<Term>& outputs,
           const Log& log) {
  const std::shared_ptr<const ir::Graph> graph = graph_of(random, outputs);
  const bool waits = seed % 2 == 0;
  log("compiling");
  const Executable executable = test::compile_for_gpu(Access::program(graph), waits);
  for (std::size_t i = 0; i < random.calls.size(); ++i) {
    const std::vector<Tensor>& inputs = random.calls[(seed / 2 + i) % random.calls.size()];
    const auto begin = [&](std::string_view way) {
      log(fmt::format("in call {} ({}{}) on{}", i, way, waits ? ", compiled at call 0" : "",
                      sizes_of(inputs)));
    };
    begin("interpreted");
    const std::vector<Tensor> expected = ir::interpret(*graph, inputs);
    begin("aligned");
    require_close(executable.run(test::upload(inputs)), expected, outputs);
    begin("with noise");
    run_on_noise(executable, inputs, expected);
    begin("unaligned");
    require_close(test::run_uploaded(executable, inputs, expected, Alignment::element), expected,
                  outputs);
    begin("in place");
    require_close(run_in_place(executable, inputs, expected), expected, outputs);
  }
}

// Each seed runs in a fork, whose parent must not have used the driver. Hence a fresh process.
TEST(RandomGraphTest, KernelsMatchTheInterpreter) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(_exit(failed_seeds(check, kDefaultSeeds) == 0 ? 0 : 1), testing::ExitedWithCode(0),
              "");
}

TEST(RandomGraphTest, GradientsMatchTheInterpreter) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      _exit(failed_seeds(gradient_check({.options = {.device = "cuda"}}), kDefaultSeeds / 4) == 0
                ? 0
                : 1),
      testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace canela::fuzz
