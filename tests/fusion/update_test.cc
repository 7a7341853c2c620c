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
