// Programs that overwrite their inputs, as an optimizer does.
#include <fmt/format.h>

#include <canela/canela.h>

#include "driver/api/compiled.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

using testing::ElementsAre;

Executable updating(const std::string& ops) {
  return compile(Program::from_text("canela 1 input %a: float32[n] input %b: float32[n] " + ops));
}

TEST(Update, EachValueComesFromTheOldInputs) {
  const Tensor a = tensor(f32, {2}, {1, 2});
  const Tensor b = tensor(f32, {2}, {10, 20});
  updating("%s = add(%a, %b) write %a = %b write %b = %s return %s").run({a, b});
  EXPECT_THAT(numbers(a), ElementsAre(10, 20));
  EXPECT_THAT(numbers(b), ElementsAre(11, 22));
  updating("%r = flip(%a, axis=[0]) %s = add(%r, %a) write %a = %s return %b").run({a, b});
  EXPECT_THAT(numbers(a), ElementsAre(30, 30));
}

TEST(Update, AnInputMayOverlapTheOneThatIsOverwritten) {
  const Tensor whole = counting(f32, {1001});
  const Numbers before = numbers(whole);
  const Tensor later(whole.data<float>() + 1, f32, {1000});
  const Tensor earlier(whole.data<float>(), f32, {1000});
  updating("%s = add(%a, %b) write %a = %s return %s").run({later, earlier});
  for (std::size_t i = 0; i < 1000; ++i) ASSERT_EQ(numbers(later)[i], before[i] + before[i + 1]);
}

TEST(Update, ACallThatFailsWritesNothing) {
  const Executable executable = updating(R"(input %i: int64[n]
      %g = gather(%b, %i) %s = add(%a, %g) write %a = %s return %s)");
  const Tensor a = tensor(f32, {2}, {1, 2});
  EXPECT_THROW(executable.run({a, tensor(f32, {2}, {1, 1}), tensor(i64, {2}, {0, 9})}), Error);
  EXPECT_THAT(numbers(a), ElementsAre(1, 2));
}

// Writes %v at %p along the middle axis of %c, and then runs `ops`.
Program cache_write(const std::string& ops) {
  return Program::from_text(R"(canela 1
      input %c: float32[2, 300, 8] input %v: float32[2, 1, 8] input %p: int64[] input %i: int64[k]
      %one = full(shape=[], value=1, dtype=int64) %end = add(%p, %one)
      %next = set_value_with_tensor(%c, %v, starts=[%p], ends=[%end], steps=[1], axes=[1]) )" +
                            ops);
}

std::vector<Tensor> cache_arguments(double position, const Numbers& indices) {
  return {counting(f32, {2, 300, 8}), tensor(f32, {2, 1, 8}, Numbers(16, -1)),
          tensor(i64, {}, {position}), tensor(i64, {std::ssize(indices)}, indices)};
}

bool has_undo_log(const Program& program) {
  return driver::emit(program, "kernels", {}).find("undo log") != std::string::npos;
}

TEST(Update, ASliceWriteWorksInTheInputsMemory) {
  const Program program = cache_write("%y = gather(%next, %i, axis=1) write %c = %next return %y");
  EXPECT_TRUE(has_undo_log(program));
  const auto arguments = cache_arguments(7, {7});
  Numbers expected = numbers(arguments[0]);
  for (const int start : {7 * 8, 307 * 8}) std::fill_n(expected.begin() + start, 8, -1);
  EXPECT_EQ(numbers(compile(program).run(arguments)[0]), Numbers(16, -1));
  EXPECT_EQ(numbers(arguments[0]), expected);
}

TEST(Update, ALaterFailureUndoesASeriesOfScatters) {
  const Program program = cache_write(R"(
      %twice = full(shape=[2], value=7, dtype=int64) %both = concat([%v, %v], axis=1)
      %last = index_add(%next, %twice, %both, axis=1)
      %y = gather(%last, %i, axis=1) write %c = %last return %y)");
  EXPECT_TRUE(has_undo_log(program));
  const Executable executable = compile(program);
  const auto failing = cache_arguments(7, {7, 300});
  EXPECT_THROW(executable.run(failing), Error);
  EXPECT_EQ(numbers(failing[0]), numbers(counting(f32, {2, 300, 8})));
  EXPECT_EQ(numbers(executable.run(cache_arguments(7, {7}))[0]), Numbers(16, -3));
}

TEST(Update, TheOldElementsStayForALaterReader) {
  const Program program = cache_write(R"(
      %change = subtract(%next, %c) %y = gather(%change, %i, axis=1) write %c = %next return %y)");
  EXPECT_FALSE(has_undo_log(program));
  const auto arguments = cache_arguments(0, {0});
  EXPECT_EQ(numbers(compile(program).run(arguments)[0])[3], -4);
  EXPECT_EQ(numbers(arguments[0])[3], -1);
}

TEST(Update, ManyTensorsShareAKernel) {
  std::string inputs = "input %rate: float32[]";
  std::string ops;
  std::string writes;
  std::vector arguments{tensor(f32, {}, {0.5})};
  for (int i = 1; i <= 20; ++i) {
    inputs += fmt::format(" input %w{0}: float32[{0}] input %g{0}: float32[{0}]", i);
    ops += fmt::format(" %u{0}, _ = sgd(%w{0}, %rate, %g{0})", i);
    writes += fmt::format(" write %w{0} = %u{0}", i);
    arguments.push_back(tensor(f32, {i}, Numbers(i, 3)));
    arguments.push_back(tensor(f32, {i}, Numbers(i, i)));
  }
  driver::Compiled compiled(parse(inputs + ops + writes + " return"), {});
  compiled.run(arguments);
  EXPECT_EQ(compiled.report().kernels, 1);
  for (int i = 1; i <= 20; ++i) EXPECT_EQ(numbers(arguments[2 * i - 1]), Numbers(i, 3 - 0.5 * i));
}

}  // namespace
}  // namespace canela::test
