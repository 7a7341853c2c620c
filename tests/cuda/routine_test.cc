#include "tests/cuda/support.h"
#include "tests/fuzz/routine_cases.h"

namespace canela::test {
namespace {

TEST(Routines, SequentialOnesMatchTheInterpreter) {
  for (const auto& [text, calls, tolerance] : fuzz::routine_cases()) {
    const Program program = program_of(text);
    const Executable executable = compile_for_gpu(program);
    for (const std::vector<Tensor>& inputs : calls) {
      EXPECT_TRUE(matches_interpreter(executable, program, inputs, tolerance)) << text;
    }
  }
}

}  // namespace
}  // namespace canela::test
