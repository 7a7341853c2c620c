#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cfloat>
#include <cmath>
#include <cstring>
#include <random>

#include "ir/interpreter/scalar_eval.h"
#include "ir/op_info.h"
#include "ir/type.h"
#include "tests/codegen_llvm/emit/loops.h"

namespace canela::cpu {
namespace {

using enum ir::OpKind;
using testing::HasSubstr;
using testing::Not;

constexpr std::array kDTypes = {boolean, i8, i16, i32, i64, u8, f16, bf16, f32, f64};

std::vector<ir::Scalar> edge_values() {
  std::vector<ir::Scalar> values = {NAN};
  for (const double value : {0.0,         0.3,
                             0.5,         0.7,
                             1.0,         1.5,
                             2.0,         2.5,
                             3.0,         88.6,
                             89.3,        104.0,
                             255.9,       709.5,
                             710.4,       65504.0,
                             65519.0,     65520.0,
                             1e30,        2e38,
                             1e-40,       1e-310,
                             0x1p23 - .5, 0x1p23 + 1,
                             0x1p31,      0x1p31 - .5,
                             0x1p52 - .5, 0x1p52 + 1,
                             0x1p63,      0x1p-14,
                             0x1p-24,     0x1p-25,
                             0x1.8p-24,   0x1.002p0,
                             0x1.006p0,   0x1.01p0,
                             0x1.03p0,    double{FLT_MAX},
                             DBL_MAX,     HUGE_VAL}) {
    values.insert(values.end(), {value, -value});
  }
  for (const int bits : {7, 15, 31, 63}) {
    const std::int64_t largest = (std::uint64_t{1} << bits) - 1;
    values.insert(values.end(), {largest, -largest - 1});
  }
  // Rounding this to a double first would give the wrong float.
  values.emplace_back((std::int64_t{1} << 60) + (std::int64_t{1} << 36) + 1);
  return values;
}

/// Every pair of edge values, then moderate values, then random bits.
std::pair<Tensor, Tensor> operands_of(DType dtype) {
  constexpr std::int64_t kCount = 12288;
  std::mt19937 random(1);
  const std::pair operands(Tensor::empty(dtype, {kCount}), Tensor::empty(dtype, {kCount}));
  const auto& [x, y] = operands;
  for (const Tensor& tensor : {x, y}) {
    std::generate_n(tensor.data<std::uint8_t>(), tensor.nbytes(), std::ref(random));
  }
  std::int64_t position = 0;
  const auto add = [&](ir::Scalar first, ir::Scalar second) {
    ir::store(operands.first, position, first);
    ir::store(operands.second, position++, second);
  };
  const std::vector<ir::Scalar> edges = edge_values();
  for (const ir::Scalar first : edges) {
    for (const ir::Scalar second : edges) add(first, second);
  }
  std::normal_distribution<double> moderate(0, 4);
  for (int i = 0; i < 2000; ++i) add(moderate(random), moderate(random));
  return operands;
}

std::vector<ir::OpKind> ops_on(DType dtype) {
  std::vector<ir::OpKind> ops;
  for (const ir::OpInfo& info : ir::all_ops()) {
    if (!info.elementwise || info.kind == prim_cast || info.kind == prim_select ||
        info.kind == prim_check)
      continue;
    const ir::Domain domain = info.elementwise->domain;
    using enum ir::Domain;
    if (domain == any || (domain == numbers && dtype != boolean) ||
        (domain == integers && ir::is_integer(dtype)) ||
        domain == (ir::is_float(dtype) ? floats : bits)) {
      ops.push_back(info.kind);
    }
  }
  return ops;
}

double allowed_ulps(ir::OpKind op, DType dtype) {
  if (op == prim_sqrt || op == prim_rem || ir::info_of(op).elementwise->cost < 10) return 0;
  if (ir::is_half(dtype)) return 1;
  return op == prim_sigmoid || op == prim_tanh || op == prim_erf ? 4 : 2;
}

/// Stops at the first difference. `reference` gives nothing where any result will do.
template <class Reference>
void expect_matches(const Tensor& actual, const Tensor& x, const Tensor& y, double ulps,
                    Reference reference) {
  for (std::int64_t i = 0; i < x.numel(); ++i) {
    const std::array operands = {ir::load(x, i), ir::load(y, i)};
    const std::optional<ir::Scalar> expected = reference(operands);
    if (!expected) continue;
    const ir::Scalar got = ir::load(actual, i);
    const bool matches =
        ir::is_float(actual.dtype())
            ? ulp_error(ir::as_double(got), ir::as_double(*expected), actual.dtype()) <= ulps
            : got == expected;
    ASSERT_TRUE(matches) << std::setprecision(17) << "on " << ir::as_double(operands[0]) << ", "
                         << ir::as_double(operands[1]) << ": " << ir::as_double(got)
                         << " instead of " << ir::as_double(*expected);
    if (actual.dtype() == boolean) ASSERT_LE(actual.data<std::uint8_t>()[i], 1);
  }
}

class ElementwiseTest : public testing::TestWithParam<std::tuple<Isa, DType>> {
 protected:
  const Target target = Target::named(name_of(std::get<Isa>(GetParam())));
  const DType dtype = std::get<DType>(GetParam());
  const std::pair<Tensor, Tensor> operands = operands_of(dtype);
  const Tensor& x = operands.first;
  const Tensor& y = operands.second;
  const std::array<int, 4> lengths = {target.lanes(), 1, 2, 2 * target.lanes()};
};

TEST_P(ElementwiseTest, EveryOpMatchesTheReferenceAtEveryLength) {
  for (const ir::OpKind op : ops_on(dtype)) {
    SCOPED_TRACE(ir::info_of(op).name);
    std::vector<TestLoop> loops;
    loops.reserve(lengths.size());
    for (const int lanes : lengths) loops.push_back(TestLoop::of(op, dtype, lanes));
    const CompiledLoops compiled(loops, target);
    const Tensor first = compiled.run(0, x, y);
    const bool divides = !ir::is_float(dtype) && (op == prim_div || op == prim_rem);
    expect_matches(first, x, y, allowed_ulps(op, dtype), [&](auto in) -> std::optional<ir::Scalar> {
      if (divides && ir::as_double(in[1]) == 0) return std::nullopt;
      // The sign of a NaN is not defined.
      if (op == prim_copysign && std::isnan(ir::as_double(in[1]))) return std::nullopt;
      // The reference's exp overflows where the true result is still a subnormal.
      if (op == prim_sigmoid && ir::as_double(in[0]) < -700) {
        return ir::apply(prim_exp, dtype, std::span(in).first(1));
      }
      return ir::apply(op, dtype, std::span(in).first(ir::info_of(op).operands.size()));
    });
    for (std::size_t i = 1; i < loops.size(); ++i) {
      SCOPED_TRACE(loops[i].lanes);
      expect_matches(compiled.run(i, x, y), first, first, 0, [](auto in) { return in[0]; });
    }
  }
}

TEST_P(ElementwiseTest, EveryCastMatchesTheReference) {
  std::vector<TestLoop> loops;
  for (const DType to : kDTypes) {
    for (const int lanes : lengths) {
      loops.push_back({dtype, to, lanes, [this, to](Elementwise& ops, llvm::Value* value, auto*) {
                         return ops.cast(value, dtype, to);
                       }});
    }
  }
  const CompiledLoops compiled(loops, target);
  for (std::size_t i = 0; i < loops.size(); ++i) {
    SCOPED_TRACE(testing::Message() << name_of(loops[i].to) << " x " << loops[i].lanes);
    expect_matches(compiled.run(i, x, y), x, y, 0,
                   [&](auto in) { return ir::convert(in[0], loops[i].to); });
  }
}

TestLoop against_constant(ir::OpKind op, DType dtype, int lanes, ir::Scalar value, int side) {
  return {dtype, dtype, lanes, [=](Elementwise& ops, llvm::Value* x, llvm::Value*) {
            std::array operands = {x, x};
            operands[side] = llvm::ConstantVector::getSplat(llvm::ElementCount::getFixed(lanes),
                                                            ops.constant(value, dtype));
            return ops.apply(op, dtype, operands);
          }};
}

TEST_P(ElementwiseTest, MaxAndMinAgainstAConstantMatchTheReference) {
  for (const double number : {0.0, -0.0, -6.0, double{NAN}}) {
    const ir::Scalar value = ir::convert(number, dtype);
    for (const ir::OpKind op : {prim_max, prim_min}) {
      for (const int side : {0, 1}) {
        SCOPED_TRACE(testing::Message() << ir::info_of(op).name << " " << number << " " << side);
        const CompiledLoops compiled({against_constant(op, dtype, 8, value, side)}, target);
        expect_matches(compiled.run(0, x, y), x, x, 0, [&](auto in) {
          in[side] = value;
          return ir::apply(op, dtype, in);
        });
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, ElementwiseTest,
                         testing::Combine(testing::ValuesIn(host_isas()),
                                          testing::ValuesIn(kDTypes)),
                         [](const auto& info) {
                           return std::string(name_of(std::get<Isa>(info.param))) + "_" +
                                  std::string(name_of(std::get<DType>(info.param)));
                         });

TEST(HalfTest, EveryValueSurvivesLoadingAndStoring) {
  for (const Isa isa : host_isas()) {
    for (const DType dtype : {f16, bf16}) {
      const Tensor all = Tensor::empty(dtype, {1 << 16});
      std::iota(all.data<std::uint16_t>(), all.data<std::uint16_t>() + all.numel(), 0);
      const auto same = [](Elementwise&, llvm::Value* x, llvm::Value*) { return x; };
      const CompiledLoops compiled({{dtype, f32, 8, same}, {dtype, dtype, 8, same}},
                                   Target::named(name_of(isa)));
      for (const std::size_t loop : {0, 1}) {
        expect_matches(compiled.run(loop, all, all), all, all, 0, [](auto in) { return in[0]; });
      }
    }
  }
}

std::string assembly_of(const std::vector<TestLoop>& loops, const Target& target) {
  Module module = build_loops(loops, target);
  return assembly(module, target);
}

TEST(AssemblyTest, Avx512UsesWholeRegistersEvenWhenTunedAgainstThem) {
  Target target = Target::named("avx512");
  target.tune_cpu = "skylake-avx512";
  for (const DType dtype : kDTypes) {
    std::vector<TestLoop> loops;
    for (const ir::OpKind op : ops_on(dtype)) loops.push_back(TestLoop::of(op, dtype, 16));
    for (const DType to : kDTypes) {
      loops.push_back({dtype, to, 16, [=](Elementwise& ops, llvm::Value* x, llvm::Value*) {
                         return ops.cast(x, dtype, to);
                       }});
    }
    EXPECT_THAT(assembly_of(loops, target), HasSubstr("zmm")) << name_of(dtype);
    // Linking finds every function that the code calls.
    EXPECT_NO_THROW({
      Module module = build_loops(loops, target);
      Library(std::vector{compile_object(module, target)}).function("loop0");
    });
  }
  EXPECT_THAT(assembly_of({TestLoop::of(prim_exp, f32, 16)}, target), Not(HasSubstr("ymm")));
}

TEST(AssemblyTest, HalvesAndRoundingCallNothing) {
  for (const char* isa : {"sse2", "avx2", "avx512"}) {
    std::vector<TestLoop> loops;
    for (const DType dtype : {f16, bf16, f64}) {
      for (const ir::OpKind op : {prim_add, prim_floor, prim_rint, prim_max, prim_lt}) {
        for (const int lanes : {1, 8}) loops.push_back(TestLoop::of(op, dtype, lanes));
      }
    }
    EXPECT_THAT(assembly_of(loops, Target::named(isa)), Not(HasSubstr("call"))) << isa;
  }
}

TEST(AssemblyTest, ReluIsOneInstruction) {
  const std::string text =
      assembly_of({against_constant(prim_max, f32, 8, 0.0, 1)}, Target::named("avx2"));
  EXPECT_THAT(text, HasSubstr("vmaxps"));
  EXPECT_THAT(text, Not(HasSubstr("vcmp")));
}

TEST(AssemblyTest, AProductAndASumRoundSeparately) {
  const TestLoop loop = {f32, f32, 8, [](Elementwise& ops, llvm::Value* x, llvm::Value* y) {
                           llvm::Value* product = ops.apply(prim_mul, f32, std::array{x, y});
                           return ops.apply(prim_add, f32, std::array{product, y});
                         }};
  EXPECT_THAT(assembly_of({loop}, Target::named("avx2")), Not(HasSubstr("vfmadd")));
}

}  // namespace
}  // namespace canela::cpu
