#include <cmath>

#include "canela/canela.h"
#include "decomp/decompose.h"
#include "driver/api/compiled.h"
#include "ir/interpreter/interpreter.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using Results = std::vector<Numbers>;

// Goes through the text form, so that each test covers it too.
Results run(const Program& program, const std::vector<Tensor>& inputs) {
  const Program copy = Program::from_text(program.to_text());
  const auto primitives = decomp::decompose(*Access::graph(copy), {.example = inputs});
  Results results;
  for (const Tensor& result : ir::interpret(*primitives, inputs))
    results.push_back(numbers(result));
  return results;
}

TEST(Builder, WritesTheOpsAsCalled) {
  Builder b;
  const Value x = b.input("x", f32, {"batch", "seq", 768});
  const Value y = x * rsqrt(mean(x * x, {-1}, true) + 1e-6);
  EXPECT_EQ(b.finish({y}).to_text(), R"(canela 1
input %x: float32[batch, seq, 768]
%0 = multiply(%x, %x)
%1 = mean(%0, axis=[-1], keepdim=true)
%2 = full(shape=[], value=1e-06)
%3 = add(%1, %2)
%4 = rsqrt(%3)
%5 = multiply(%x, %4)
return %5
)");
}

TEST(Builder, MixesTensorsAndNumbers) {
  Builder b;
  const Value x = b.input("x", i8, {2});
  EXPECT_EQ((x + 1).dtype(), i8);
  EXPECT_EQ((x * 0.5).dtype(), f32);
  EXPECT_EQ((cast(x, f16) * 0.5).dtype(), f16);
  EXPECT_EQ((cast(x, boolean) + 1).dtype(), i64);
  EXPECT_EQ(run(b.finish({10 - x, -x, x * 0.5, x / 256, 16 / x}), {tensor(i8, {2}, {2, -4})}),
            (Results{{8, 14}, {-2, 4}, {1, -2}, {0x1p-7, -0x1p-6}, {8, -4}}));
}

TEST(Builder, NegatesZero) {
  Builder b;
  const Value x = b.input("x", f32, {});
  EXPECT_TRUE(std::signbit(run(b.finish({-x}), {tensor(f32, {}, {0})})[0][0]));
}

TEST(Builder, TakesEveryKindOfArgument) {
  Builder b;
  const Value x = b.input("x", f32, {"n", 2});
  const Value limit = b.input("limit", f32, {});
  const std::vector<Value> pair = broadcast_tensors({limit, x});
  ASSERT_EQ(pair.size(), 2);
  EXPECT_EQ(pair[0].rank(), 2);
  const Program program = b.finish({
      clip(x, 1, limit),
      sum(reshape(x, {-1, "n"}), {0}, false, f64),
      pow(x, 2),
      expand_as(limit, {}, {"n"}),
      assign_value(b, {2}, f32, {1, 0.5}),
      arange(b, 0, 3),
      pair[0],
  });
  EXPECT_EQ(
      run(program, {counting(f32, {2, 2}), tensor(f32, {}, {2})}),
      (Results{{1, 1, 2, 2}, {2, 4}, {0, 1, 4, 9}, {2, 2}, {1, 0.5}, {0, 1, 2}, {2, 2, 2, 2}}));
}

TEST(Builder, CopiesAConstant) {
  Builder b;
  const Tensor data = tensor(i32, {2}, {1, 2});
  const Value constant = b.constant(data);
  data.data<std::int32_t>()[0] = 9;
  EXPECT_EQ(run(b.finish({constant}), {}), (Results{{1, 2}}));
}

TEST(Builder, RefusesABadOpAtOnce) {
  Builder b;
  const Value x = b.input("x", f32, {"n", 3});
  const Value y = b.input("y", f32, {"n", 4});
  EXPECT_THAT(error_of([&] { return x + y; }),
              AllOf(StartsWith("add: "), HasSubstr("expected 3 or 1, got 4")));
  EXPECT_THAT(error_of([&] { mean(x, {2}); }), StartsWith("mean: "));
  EXPECT_EQ(error_of([&] { reshape(x, {"m", 3}); }), "reshape: no input has a size named 'm'");
  EXPECT_THAT(error_of([&] { b.input("z", f32, {"n + 1"}); }), HasSubstr(R"(got "n + 1")"));
  EXPECT_EQ(error_of([&] { b.input("z", f32, {-1}); }),
            "input 'z': expected a name or a size of at least 0, got -1");
  EXPECT_THAT(b.finish({x}).to_text(), testing::EndsWith("input %y: float32[n, 4]\nreturn %x\n"));
}

TEST(Builder, LearnsNothingFromARefusedOp) {
  Builder b;
  const Value x = b.input("x", f32, {"n", 3});
  // This finds that n is 5 before it fails on the next axis.
  EXPECT_THAT(error_of([&] { add_n({x, full(b, {5, 4}, 0)}); }), StartsWith("add_n: "));
  const Value y = add_n({x, full(b, {1, 3}, 1)});
  EXPECT_EQ(run(b.finish({y}), {counting(f32, {1, 3})}), (Results{{1, 2, 3}}));
}

TEST(Builder, LetsALateInputUseAnyName) {
  Builder b;
  const Value x = b.input("x", f32, {"n"});
  const Value y = b.input("y", f32, {"m"});
  const Value three = add_n({x + y, full(b, {3}, 0)});
  const Value two = add_n({b.input("z", f32, {"size0"}), full(b, {2}, 0)});
  EXPECT_EQ(
      run(b.finish({three, two}), {counting(f32, {3}), counting(f32, {1}), counting(f32, {2})}),
      (Results{{0, 1, 2}, {0, 1}}));
}

TEST(Builder, RefusesMisuse) {
  Builder b;
  Builder other;
  const Value x = b.input("x", f32, {});
  const Value foreign = other.input("x", f32, {});
  EXPECT_EQ(error_of([] { exp(Value()); }),
            "exp: 'x': expected a Value from a Builder, got a null one");
  EXPECT_THAT(error_of([] { return Value() + 1; }), HasSubstr("a null one"));
  EXPECT_THAT(error_of([] { Value().dtype(); }), HasSubstr("a null one"));
  EXPECT_EQ(error_of([] { add_n({}); }), "add_n: expected at least one Value, got none");
  EXPECT_EQ(error_of([&] { return x + foreign; }),
            "add: 'y': expected a Value of the same Builder, got another's");
  EXPECT_THAT(error_of([&] { b.finish({x, foreign}); }), StartsWith("finish: output 1: "));

  b.finish({x});
  EXPECT_THAT(error_of([&] { exp(x); }), HasSubstr("has finished"));
  EXPECT_THAT(error_of([&] { b.input("y", f32, {}); }), HasSubstr("has finished"));
  EXPECT_THAT(error_of([&] { b.finish({x}); }), HasSubstr("has finished"));
}

TEST(Builder, MayBeOutlivedByItsValues) {
  const Value x = Builder().input("x", f64, {1, 2});
  EXPECT_EQ(exp(x).dtype(), f64);
}

}  // namespace
}  // namespace canela::test
