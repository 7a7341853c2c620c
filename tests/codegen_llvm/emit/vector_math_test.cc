#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <xmmintrin.h>

#include <bit>
#include <cmath>
#include <cstdlib>

#include "ir/op_info.h"
#include "tests/codegen_llvm/emit/loops.h"

namespace canela::cpu {
namespace {

using enum ir::OpKind;

struct Function {
  ir::OpKind op;
  double (*reference)(double);
  double max_ulps;
};

const std::array<Function, 5> kFunctions = {{
    {prim_exp, std::exp, 2.2},
    {prim_log, std::log, 1.3},
    {prim_sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }, 3.8},
    {prim_tanh, std::tanh, 2.7},
    {prim_erf, std::erf, 4.3},  // 3.7 with FMA.
}};

CompiledLoops compile(ir::OpKind op, Isa isa) {
  const Target target = Target::named(name_of(isa));
  return {{TestLoop::of(op, f32, target.lanes())}, target};
}

class VectorMathTest : public testing::TestWithParam<Isa> {
 protected:
  static float evaluate(const CompiledLoops& loops, float value) {
    const Tensor x = Tensor::empty(f32, {16});
    std::fill_n(x.data<float>(), x.numel(), value);
    return *loops.run(0, x, x).data<float>();
  }
};

// CANELA_SWEEP_STEP=1 tries every float32.
TEST_P(VectorMathTest, StaysWithinItsBoundOverAllFloats) {
  const char* chosen_step = std::getenv("CANELA_SWEEP_STEP");
  const std::uint64_t step = chosen_step == nullptr ? 1021 : std::stoull(chosen_step);
  const Tensor x = Tensor::empty(f32, {4096});
  const std::span inputs(x.data<float>(), x.numel());
  for (const Function& function : kFunctions) {
    const CompiledLoops loops = compile(function.op, GetParam());
    double worst = 0;
    float worst_input = 0;
    for (std::uint64_t bits = 0; bits >> 32 == 0;) {
      for (float& input : inputs) {
        input = std::bit_cast<float>(static_cast<std::uint32_t>(std::exchange(bits, bits + step)));
      }
      const Tensor y = loops.run(0, x, x);
      for (std::size_t i = 0; i < inputs.size(); ++i) {
        const double error = ulp_error(y.data<float>()[i], function.reference(inputs[i]), f32);
        if (error > worst) std::tie(worst, worst_input) = std::pair(error, inputs[i]);
      }
    }
    const std::string name(ir::info_of(function.op).name);
    RecordProperty(name, std::to_string(worst));
    EXPECT_LE(worst, function.max_ulps) << name << " at " << std::setprecision(9) << worst_input;
  }
}

TEST_P(VectorMathTest, SimpleValuesAreExact) {
  EXPECT_EQ(evaluate(compile(prim_exp, GetParam()), 0), 1);
  EXPECT_EQ(evaluate(compile(prim_log, GetParam()), 1), 0);
  EXPECT_EQ(evaluate(compile(prim_sigmoid, GetParam()), 0), 0.5);
}

TEST_P(VectorMathTest, SaturatingFunctionsReachOneAndNeverPassIt) {
  for (const auto& [op, saturated] :
       {std::pair(prim_erf, 3.95F), std::pair(prim_tanh, 9.1F), std::pair(prim_sigmoid, 17.4F)}) {
    const CompiledLoops loops = compile(op, GetParam());
    for (int i = 0; i < 20000; ++i) {
      const float x = static_cast<float>(i) / 1000;
      ASSERT_THAT(evaluate(loops, x), testing::AllOf(testing::Le(1), testing::Ge(x >= saturated)));
    }
    EXPECT_EQ(evaluate(loops, INFINITY), 1);
    EXPECT_EQ(evaluate(loops, -INFINITY), op == prim_sigmoid ? 0 : -1);
  }
}

TEST_P(VectorMathTest, AMaskedLogitMakesNoSubnormal) {
  const CompiledLoops loops = compile(prim_exp, GetParam());
  for (const float x : {-200.0F, -1e4F, -1e9F, -3.4e38F, -INFINITY}) {
    _MM_SET_EXCEPTION_STATE(0);
    const float y = evaluate(loops, x);
    EXPECT_EQ(_MM_GET_EXCEPTION_STATE() & (_MM_EXCEPT_DENORM | _MM_EXCEPT_UNDERFLOW), 0);
    EXPECT_EQ(std::bit_cast<std::uint32_t>(y), 0);
  }
}

TEST_P(VectorMathTest, Float32CallsNothing) {
  const Target target = Target::named(name_of(GetParam()));
  for (const Function& function : kFunctions) {
    Module module = build_loops({TestLoop::of(function.op, f32, target.lanes())}, target);
    EXPECT_THAT(assembly(module, target), testing::Not(testing::HasSubstr("call")));
  }
}

INSTANTIATE_TEST_SUITE_P(, VectorMathTest, testing::ValuesIn(host_isas()),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace canela::cpu
