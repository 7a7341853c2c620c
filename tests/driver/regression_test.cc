// Programs that once went wrong, and those that random graphs do not reach.
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "canela/canela.h"
#include "codegen_llvm/target/target.h"
#include "driver/api/compiled.h"
#include "ir/interpreter/scalar_eval.h"
#include "tests/fuzz/guarded_call.h"
#include "tests/fuzz/random_check.h"

namespace canela::fuzz {
namespace {

/// The inputs hold small integers, so every result must be exact.
void expect_matches_interpreter(const std::string& text) {
  const Program program = Program::from_text("canela 1\n" + text);
  const ir::Graph& graph = *Access::graph(program);
  std::vector<Tensor> inputs;
  for (const auto& [name, type] : graph.signature().inputs) {
    const Tensor input = ir::make_literal(type.dtype, evaluate(type.shape, {}));
    for (std::int64_t i = 0; i < input.numel(); ++i) {
      ir::store(input, i, (i + std::ssize(inputs)) % 23);
    }
    inputs.push_back(input);
  }
  const std::vector<Tensor> expected = expected_of(graph, inputs);
  for (const cpu::Isa isa : cpu::host_isas()) {
    const Executable executable = compile(program, {.cpu_isa = std::string(name_of(isa))});
    for (const Guard guard : {Guard::before, Guard::after}) {
      const std::vector<Tensor> actual = run_guarded(executable, inputs, expected, guard);
      for (std::size_t i = 0; i < expected.size(); ++i) {
        EXPECT_EQ(difference(actual[i], expected[i], 0), "") << name_of(isa);
      }
    }
  }
}

TEST(RegressionTest, AnIndexUnrolledInOneStageStillLoopsInTheNext) {
  expect_matches_interpreter(R"(
    input %x: float32[5, 1, 40]
    input %y: float32[2, 1, 40]
    %sum = prim.reduce_sum(%x, axes=[0])
    %spread = prim.broadcast(%sum, shape=[1, 8, 40])
    %repeated = prim.broadcast(%y, shape=[2, 8, 40])
    %joined = prim.concat([%spread, %repeated], axis=0)
    return %joined)");
}

TEST(RegressionTest, ASplitReductionKeepsTheRowThatItsEndReads) {
  expect_matches_interpreter(R"(
    input %x: float64[2, 300000]
    %square = prim.mul(%x, %x)
    %row = prim.sqrt(%square)
    %sum = prim.reduce_sum(%row, axes=[1])
    %top = prim.reduce_max(%row, axes=[1])
    %sixth = prim.slice(%row, starts=[0, 5], steps=[1, 1], shape=[2, 1])
    %both = prim.add(%sum, %top)
    %y = prim.mul(%both, %sixth)
    return %y)");
}

// Past the size of the cache, stores are non-temporal wherever they happen to be aligned.
TEST(RegressionTest, StreamedStoresCoverRowsAtEveryAlignment) {
  expect_matches_interpreter(R"(
    input %x: float64[2101, 1001]
    %top = prim.reduce_max(%x, axes=[1])
    %spread = prim.broadcast(%top, shape=[2101, 1001])
    %y = prim.sub(%x, %spread)
    return %y)");
}

// A clamp that rules out subnormal results selects a shorter exponential.
TEST(RegressionTest, ExpOfAClampedValueIsExpOfThatValue) {
  const Tensor x = Tensor::empty(f32, {1 << 16});
  for (std::int64_t i = 0; i < x.numel(); ++i) x.data<float>()[i] = (i - 32768) / 300.0;
  std::ranges::copy(std::array{NAN, -NAN, INFINITY, -INFINITY, 3e38F, 88.72283F, 88.72284F},
                    x.data<float>());
  const auto bits = [](const Tensor& y, std::int64_t i) {
    const float value = y.data<float>()[i];
    return std::bit_cast<std::uint32_t>(std::isnan(value) ? NAN : value);
  };
  for (const double bound : {-100.0, -86.0, 0.0}) {
    Builder builder;
    const Value input = builder.input("x", f32, {"n"});
    const Value clamped = maximum(input, full(builder, {}, bound));
    const Program program = builder.finish({clamped, exp(clamped), exp(input)});
    for (const cpu::Isa isa : cpu::host_isas()) {
      const Executable executable = compile(program, {.cpu_isa = std::string(name_of(isa))});
      const std::vector<Tensor> results = executable.run({x});
      const Tensor expected = executable.run({results[0]})[2];
      for (std::int64_t i = 0; i < x.numel(); ++i) {
        ASSERT_EQ(bits(results[1], i), bits(expected, i)) << x.data<float>()[i];
      }
    }
  }
}

TEST(RegressionTest, NonzeroDoesNotTakeTheCountThatAnotherStates) {
  const Executable executable = compile(Program::from_text(R"(canela 1
    input %mask: bool[5]
    %two = prim.nonzero(%mask, count=2)
    %all = nonzero(%mask)
    return %two, %all)"));
  const Tensor mask = Tensor::empty(boolean, {5});
  std::fill_n(mask.data<bool>(), 5, true);
  EXPECT_EQ(executable.run({mask})[1].shape(), (ir::Ints{5, 1}));
}

TEST(RegressionTest, AMaskMayLeaveOutAWholeRegisterOfAVector) {
  expect_matches_interpreter(R"(
    input %x: float64[1, 1, 10, 11]
    input %w: float64[1, 1, 6, 3]
    %y = conv2d(%x, %w, strides=[2, 2], paddings=[3, 1])
    return %y)");
  expect_matches_interpreter(R"(
    input %dy: float64[1, 1, 13, 2]
    input %w: float64[1, 2, 2, 7]
    %dx = conv2d_transpose(%dy, %w)
    return %dx)");
}

TEST(RegressionTest, ALiteralIsHeldToTheLargestRank) {
  const std::string text = fmt::format(R"(canela 1
    %k = assign_value(shape={}, dtype=float32, values=[1.0])
    return %k)",
                                       ir::Ints(1000, 1));
  EXPECT_THAT([&] { compile(Program::from_text(text)); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("rank")));
}

}  // namespace
}  // namespace canela::fuzz
