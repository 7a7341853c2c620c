#include <gtest/gtest.h>

#include "ir/interpreter/interpreter.h"
#include "tests/fuzz/guarded_call.h"
#include "tests/fuzz/routine_cases.h"
#include "tests/ir/support.h"

namespace canela::fuzz {
namespace {

TEST(Routines, SequentialOnesMatchTheInterpreter) {
  for (const auto& [text, calls, tolerance] : routine_cases()) {
    const Executable executable = compile(Program::from_text("canela 1\n" + text));
    for (const std::vector<Tensor>& inputs : calls) {
      const std::vector<Tensor> expected = ir::interpret(*test::parse(text), inputs);
      for (const Guard guard : {Guard::before, Guard::after}) {
        const std::vector<Tensor> actual = run_guarded(executable, inputs, expected, guard);
        EXPECT_EQ(difference(actual[0], expected[0], tolerance), "") << text;
      }
    }
  }
}

}  // namespace
}  // namespace canela::fuzz
