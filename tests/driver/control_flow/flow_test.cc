// Control flow, arrays, and sizes that depend on data.
#include <gmock/gmock.h>

#include "driver/api/compiled.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Executable compiled_text(const std::string& text) {
  return compile(Program::from_text("canela 1\n" + text));
}

int compilations_of(const Executable& executable) {
  return Access::compiled(executable).report().compilations;
}

TEST(Flow, RunsALoopInABranch) {
  const Executable doubled = compiled_text(R"(input %x: int32[] input %limit: int32[]
      %below = less_than(%x, %limit)
      [%y] = if(%below) {
        [%last] = while(%below, [%x]) (%i) {
          %next = add(%i, %i)
          %again = less_than(%next, %limit)
          yield %again, %next
        }
        yield %last
      } { yield %limit }
      return %y)");
  const Tensor limit = tensor(i32, {}, {20});
  EXPECT_THAT(numbers(doubled.run({tensor(i32, {}, {3}), limit})[0]), ElementsAre(24));
  const Tensor result = doubled.run({tensor(i32, {}, {30}), limit})[0];
  EXPECT_THAT(numbers(result), ElementsAre(20));
  EXPECT_NE(result.data(), limit.data());
}

TEST(Flow, ABranchThatIsNotTakenChecksNothing) {
  const Executable chosen =
      compiled_text(R"(input %c: bool[1] input %x: float32[n] input %y: float32[m]
      [%z] = if(%c) { %sum = add(%x, %y) yield %sum } { %both = concat([%x, %y]) yield %both }
      %out = scale(%z, scale=2)
      return %out)");
  const Tensor x = counting(f32, {2});
  const Tensor y = counting(f32, {3});
  EXPECT_THAT(numbers(chosen.run({tensor(boolean, {1}, {0}), x, y})[0]),
              ElementsAre(0, 2, 0, 2, 4));
  EXPECT_THAT(error_of([&] { chosen.run({tensor(boolean, {1}, {1}), x, y}); }), HasSubstr("add: "));
  EXPECT_THAT(numbers(chosen.run({tensor(boolean, {1}, {1}), x, x})[0]), ElementsAre(0, 4));
}

TEST(Flow, ACarriedShapeThatGrowsCompilesOnce) {
  const Executable grown = compiled_text(R"(input %x: float32[1] input %n: int64[]
      %go = full(shape=[], value=1, dtype=bool)
      [%y] = while(%go, [%x]) (%v) {
        %total = sum(%v, keepdim=true)
        %next = concat([%v, %total])
        %count = numel(%next)
        %again = less_than(%count, %n)
        yield %again, %next
      }
      return %y)");
  const Tensor one = tensor(f32, {1}, {1});
  EXPECT_THAT(numbers(grown.run({one, tensor(i64, {}, {5})})[0]), ElementsAre(1, 1, 2, 4, 8));
  EXPECT_EQ(grown.run({one, tensor(i64, {}, {40})})[0].numel(), 40);
  EXPECT_EQ(compilations_of(grown), 1);
}

TEST(Flow, AnArrayIsAValue) {
  const Executable stacked = compiled_text(R"(input %x: float32[2] input %n: int64[1]
      %empty = create_array()
      %zero = full(shape=[1], value=0, dtype=int64)
      %start = array_write(%empty, %x, %zero)
      %go = less_than(%zero, %n)
      [%all] = while(%go, [%start]) (%array) {
        %length = array_length(%array)
        %back = full(shape=[1], value=-1, dtype=int64)
        %last = array_read(%array, %back)
        %next = scale(%last, bias=10)
        %longer = array_write(%array, %next, %length)
        %again = less_than(%length, %n)
        yield %again, %longer
      }
      %rest, %first = array_pop(%all, index=0)
      %y, _ = array_to_tensor(%rest, axis=1, use_stack=true)
      %before, _ = array_to_tensor(%start)
      write %x = %first
      return %y, %before)");
  const Tensor x = counting(f32, {2});
  const std::vector<Tensor> results = stacked.run({x, tensor(i64, {1}, {3})});
  EXPECT_THAT(results[0].shape(), ElementsAre(2, 3));
  EXPECT_THAT(numbers(results[0]), ElementsAre(10, 20, 30, 11, 21, 31));
  EXPECT_THAT(numbers(results[1]), ElementsAre(0, 1));
  EXPECT_EQ(error_of([&] { stacked.run({x, tensor(i64, {1}, {0})}); }),
            "array_to_tensor: expected at least one tensor, got an empty array");
}

TEST(Flow, AMalformedOpIsNamed) {
  const std::string inputs = "input %c: bool[n] input %x: float32[] ";
  EXPECT_EQ(
      error_of([&] { compiled_text(inputs + "[%y] = if(%c) { yield %x } { yield } return %y"); }),
      "if: expected 1 yields, got 0");
  const auto run = [&](const std::string& text) {
    return error_of([&] {
      compiled_text(inputs + text).run({tensor(boolean, {2}, {0, 1}), tensor(f32, {}, {1})});
    });
  };
  EXPECT_EQ(run("[%y] = if(%c) { yield %x } { yield %x } return %y"),
            "if: the condition: expected one integer or bool, got bool[2]");
  EXPECT_EQ(run("%y = array_length(%x) return %y"),
            "array_length: expected an array, got a tensor");
  EXPECT_EQ(run("%y = create_array() return %y"), "expected a tensor, got an array");
}

constexpr const char* kReshapedByData = R"(input %x: float32[n] input %rows: float32[1]
    %size = cast(%rows, dtype=int64)
    %two = full(shape=[1], value=2, dtype=int64)
    %e = exp(%x)
    %y = reshape(%e, shape=[%size, %two])
    %z = log(%y)
    return %z)";

TEST(ObservedSizes, FusionGoesOnAcrossThem) {
  const Executable reshaped = compiled_text(kReshapedByData);
  for (const std::int64_t rows : {3, 0, 1, 8}) {
    const Tensor result =
        reshaped.run({counting(f32, {2 * rows}), tensor(f32, {1}, {static_cast<double>(rows)})})[0];
    EXPECT_THAT(result.shape(), ElementsAre(rows, 2));
  }
  EXPECT_EQ(compilations_of(reshaped), 1);
  EXPECT_EQ(Access::compiled(reshaped).report().kernels, 2);
  EXPECT_THAT(error_of([&] { reshaped.run({counting(f32, {6}), tensor(f32, {1}, {4})}); }),
              HasSubstr("reshape: "));
}

TEST(ObservedSizes, OneThatChangesWhatAnOpMeansGetsAVariant) {
  const Executable reshaped = compiled_text(kReshapedByData);
  for (const double rows : {3, -1, 3, -1}) {
    EXPECT_THAT(reshaped.run({counting(f32, {6}), tensor(f32, {1}, {rows})})[0].shape(),
                ElementsAre(3, 2));
  }
  EXPECT_EQ(compilations_of(reshaped), 2);
}

TEST(ObservedSizes, SurviveTheTextForm) {
  const std::string text = driver::emit(
      Program::from_text(std::string("canela 1\n") + kReshapedByData), "primitives", {});
  EXPECT_THAT(text, HasSubstr("observe signed"));
  const Executable again = compile(Program::from_text(text));
  EXPECT_THAT(again.run({counting(f32, {6}), tensor(f32, {1}, {3})})[0].shape(), ElementsAre(3, 2));
  EXPECT_THAT(error_of([] {
                compiled_text(
                    "input %x: int64[] observe n %y = prim.iota(size=n) %z = prim.observe(%x, "
                    "symbol=\"n\") return %y");
              }),
              HasSubstr("used before it is observed"));
}

}  // namespace
}  // namespace canela::test
