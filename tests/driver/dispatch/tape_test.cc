// Recording a call, and the compiled backward pass.
#include <canela/canela.h>

#include "tests/decomp/gradient_cases.h"
#include "tests/fuzz/gradient_check.h"
#include "tests/ir/support.h"

namespace canela::test {
namespace {

using driver::Compiled;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Cotangents = std::vector<std::optional<Tensor>>;

Tensor vector_of(const Numbers& values) { return tensor(f32, {std::ssize(values)}, values); }

Compiled differentiating(const std::string& text, const std::vector<std::size_t>& inputs) {
  return {fuzz::with_variables(*parse(text), inputs), {.wait_for_call = true}};
}

// An absent gradient has no numbers.
std::vector<Numbers> backward(const driver::Recorded& recorded, const Cotangents& cotangents) {
  std::vector<Numbers> all;
  const driver::Tape::Mask wanted(recorded.tape->reach().front().size(), true);
  const auto gradients = recorded.tape->backward(cotangents, wanted);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    const std::optional<Tensor> gradient = gradients->take(i);
    all.push_back(gradient ? numbers(*gradient) : Numbers());
  }
  return all;
}

std::vector<void*> saved_addresses(const driver::Tape& tape) {
  std::vector<void*> addresses;
  for (const Tensor& saved : tape.saved()) addresses.push_back(saved.data());
  return addresses;
}

class CompiledGradient : public testing::TestWithParam<GradientCase> {};

TEST_P(CompiledGradient, MatchesTheInterpreterAtEverySize) {
  const auto program = parse(GetParam().text);
  const std::vector calls{gradient_inputs(*program, 3), gradient_inputs(*program, 18),
                          gradient_inputs(*program, 2)};
  EXPECT_EQ(fuzz::check_gradients(program, calls, {}, 1e-10), 1);
}

INSTANTIATE_TEST_SUITE_P(Tape, CompiledGradient, testing::ValuesIn(gradient_cases()),
                         [](const auto& info) { return info.param.name; });

// Large enough for an operand to be transposed first, and for the depth to be split.
TEST(Tape, TheGradientsOfWeightsAreRightOnTheirOwnSchedules) {
  const auto convolving = [](const std::string& filter, const std::string& rest) {
    return "input %x: float32[n, 16, h, 33] input %w: float32" + filter +
           " %r = tanh(%x) %c = conv2d(%r, %w, paddings=[1, 1], " + rest;
  };
  for (const std::string& text :
       {convolving("[8, 16, 3, 3]", "strides=[1, 1]) return %c"),
        convolving("[8, 16, 1, 1]", "strides=[1, 1]) return %c"),
        convolving("[16, 1, 3, 3] input %v: float32[8, 16, 3, 3]", R"(groups=16)
            %d = conv2d(%c, %v, strides=[2, 2]) %e = mean(%d, axis=[2, 3]) return %e)"),
        std::string(R"(input %x: float32[n, h, 520] input %w: float32[520, 530]
                       %y = matmul(%x, %w) return %y)")}) {
    const auto program = parse(text);
    const bool is_image = program->inputs()[0].rank() == 4;
    const std::vector calls{gradient_inputs(*program, is_image ? 9 : 2),
                            gradient_inputs(*program, 1)};
    EXPECT_EQ(fuzz::check_gradients(program, calls, {}, 1e-4), 1) << text;
  }
}

TEST(Tape, AnUnusedOutputAddsNothingEvenWhereItsSlopeIsInfinite) {
  Compiled compiled = differentiating(R"(input %x: float32[n] input %y: float32[n]
      %a = scale(%x, scale=2) %p = multiply(%x, %y) %b = sqrt(%p) %c = less_than(%x, %y)
      return %a, %b, %c)",
                                      {0, 1});
  const auto recorded = compiled.record(std::vector{vector_of({0, 4}), vector_of({1, 1})});
  EXPECT_THAT(recorded.tape->reach(), ElementsAre(ElementsAre(true, false), ElementsAre(true, true),
                                                  ElementsAre(false, false)));
  const Tensor ones = vector_of({1, 1});
  EXPECT_THAT(backward(recorded, {ones, {}, {}}), ElementsAre(ElementsAre(2, 2), IsEmpty()));
  EXPECT_THAT(backward(recorded, {ones, ones, {}})[0], ElementsAre(INFINITY, 2.25));
  EXPECT_THAT(backward(recorded, {{}, {}, {}}), ElementsAre(IsEmpty(), IsEmpty()));
  EXPECT_THAT(compiled.report().text, HasSubstr("sqrt_grad"));
  EXPECT_THAT(error_of([&] { backward(recorded, {vector_of({1}), {}, {}}); }),
              HasSubstr("the cotangent of output 0: expected float32[2], got float32[1]"));
}

TEST(Tape, SavesAnOutputOrAnInputWithoutCopying) {
  Compiled compiled =
      differentiating(R"(input %x: float32[n] input %y: float32[n] input %w: float32[n]
      %s = add(%x, %y) %a = exp(%s) %b = multiply(%x, %w) return %a, %b)",
                      {0});
  const Tensor x = counting(f32, {100});
  const Tensor w = counting(f32, {100});
  const auto recorded = compiled.record(std::vector{x, x, w});
  EXPECT_THAT(saved_addresses(*recorded.tape), ElementsAre(w.data(), recorded.results[0].data()));
  EXPECT_THAT(saved_addresses(*recorded.tape->only_for({false, true})), ElementsAre(w.data()));
}

TEST(Tape, AMaxPoolSavesItsChoicesAndNotItsInput) {
  Compiled compiled = differentiating(R"(input %x: float32[1, 2, 16, 16]
      %y = pool2d(%x, pooling_type="max", kernel_size=[3, 3], strides=[2, 2], paddings=[1, 1])
      return %y)",
                                      {0});
  const auto saved = compiled.record(std::vector{counting(f32, {1, 2, 16, 16})}).tape->saved();
  ASSERT_EQ(saved.size(), 1);
  EXPECT_FALSE(ir::is_float(saved[0].dtype()));
}

TEST(Tape, ReadsTheOldStateOfAnInputThatIsOverwritten) {
  Compiled compiled = differentiating(
      "input %x: float32[n] input %s: float32[n] %y = multiply(%x, %s) write %s = %y return %y",
      {0});
  const Tensor state = vector_of({3});
  const auto recorded = compiled.record(std::vector{vector_of({2}), state});
  EXPECT_THAT(numbers(state), ElementsAre(6));
  EXPECT_THAT(backward(recorded, {vector_of({1})})[0], ElementsAre(3));
}

TEST(Tape, CopiesMemoryThatIsAboutToChange) {
  Compiled compiled = differentiating("input %x: float32[n] %y = square(%x) return %y", {0});
  const Tensor x = vector_of({1, 2});
  driver::Recorded recorded = compiled.record(std::vector{x});
  recorded.tape = recorded.tape->apart_from({x.data<std::byte>() + 4, 4});
  x.data<float>()[1] = 100;
  EXPECT_THAT(backward(recorded, {vector_of({1, 1})})[0], ElementsAre(2, 4));
}

TEST(Tape, ALargePassLetsGoOfWhatItHasRead) {
  Compiled compiled = differentiating(R"(input %x: float32[n, 4] input %v: float32[4, 4]
      input %w: float32[4, 4] %p = matmul(%x, %v) %h = relu(%p) %y = matmul(%h, %w) return %y)",
                                      {1, 2});
  constexpr std::int64_t kRows = 1 << 19;
  const Tensor ones = tensor(f32, {kRows, 4}, Numbers(4 * kRows, 1));
  const Tensor weights = tensor(f32, {4, 4}, Numbers(16, 1));
  auto owner = std::make_shared<int>();
  const std::weak_ptr<int> watch = owner;
  auto gradients = compiled
                       .record(std::vector{Tensor(ones.data(), f32, ones.shape(), std::move(owner)),
                                           weights, weights})
                       .tape->backward(Cotangents{ones}, {true, true});
  EXPECT_FALSE(watch.expired());
  EXPECT_EQ(numbers(gradients->take(0).value()), Numbers(16, 4 * kRows));
  EXPECT_TRUE(watch.expired());
  EXPECT_EQ(numbers(gradients->take(1).value()), Numbers(16, 4 * kRows));
}

TEST(Tape, AVariableTakesTheGradientOfItsOperand) {
  Compiled compiled = differentiating(R"(input %x: float32[n]
      %h = square(%x) %v = variable(%h) %y = multiply(%v, %x) return %h, %y)",
                                      {0});
  const auto recorded = compiled.record(std::vector{vector_of({3})});
  EXPECT_THAT(backward(recorded, {{}, vector_of({1})}),
              ElementsAre(ElementsAre(9), ElementsAre(3)));
  EXPECT_THAT(backward(recorded, {vector_of({3}), {}}), ElementsAre(ElementsAre(18), IsEmpty()));
}

TEST(Tape, OutlivesItsProgramAndLaterCalls) {
  std::vector<driver::Recorded> calls;
  {
    Compiled compiled = differentiating("input %x: float32[n] %y = square(%x) return %y", {0});
    calls.push_back(compiled.record(std::vector{vector_of({1})}));
    calls.push_back(compiled.record(std::vector{vector_of({2, 3})}));
    calls.push_back(compiled.record(std::vector{vector_of({})}));
  }
  EXPECT_THAT(backward(calls[0], {vector_of({1})})[0], ElementsAre(2));
  EXPECT_THAT(backward(calls[1], {vector_of({1, 1})})[0], ElementsAre(4, 6));
  EXPECT_THAT(backward(calls[2], {vector_of({})})[0], IsEmpty());
}

TEST(Tape, HalvesAddUpInFloat32) {
  Compiled compiled =
      differentiating("input %x: float16[1] %y = expand(%x, shape=[4096]) return %y", {0});
  const auto recorded = compiled.record(std::vector{tensor(f16, {1}, {1})});
  EXPECT_THAT(backward(recorded, {tensor(f16, {4096}, Numbers(4096, 1))})[0], ElementsAre(4096));
}

TEST(Grad, CanBeAppliedTwice) {
  Builder b;
  const Value x = b.input("x", f64, {"n"});
  const Value w = b.input("w", f64, {1});
  const Value slope = grad(w * x * x * x, {x})[0];
  const Value curvature = grad(slope, {x})[0];
  const Value of_weight = grad(curvature * curvature, {w})[0];
  const auto results = compile(b.finish({slope, curvature, of_weight}))
                           .run({tensor(f64, {2}, {1, 2}), tensor(f64, {1}, {2})});
  EXPECT_THAT(numbers(results[0]), ElementsAre(6, 24));
  EXPECT_THAT(numbers(results[1]), ElementsAre(12, 24));
  EXPECT_THAT(numbers(results[2]), ElementsAre(2 * 36 * 2 * (1 + 4)));
}

TEST(Vjp, WeighsEachOutputAndEndsAtAStop) {
  const Program program = Program::from_text(R"(canela 1 input %x: float32[n] input %c: float32[n]
      %h = square(%x) %y = multiply(%h, %x)
      [%of_x, %of_h] = vjp([%y, %h], [%c, %x], [%x, %h], [%h]) return %of_x, %of_h)");
  const auto results = compile(program).run({vector_of({3}), vector_of({10})});
  EXPECT_THAT(numbers(results[0]), ElementsAre(90));
  EXPECT_THAT(numbers(results[1]), ElementsAre(33));
}

TEST(Grad, IsRefusedBesideControlFlow) {
  const Program program = Program::from_text(R"(canela 1 input %x: float32[1] input %c: bool[]
      [%y] = if(%c) { yield %x } { yield %x } [%g] = grad(%y, [%x]) return %g)");
  EXPECT_THAT(error_of([&] { compile(program); }), HasSubstr("grad: "));
}

}  // namespace
}  // namespace canela::test
