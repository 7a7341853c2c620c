// Which ops share a kernel, what the kernel looks like, and that it computes the right values.
#include <gmock/gmock.h>

#include <cmath>
#include <functional>

#include "canela/canela.h"
#include "decomp/decompose.h"
#include "driver/api/compiled.h"
#include "ir/interpreter/interpreter.h"
#include "tests/fuzz/guarded_call.h"
#include "tests/ir/support.h"

namespace canela {
namespace {

using testing::HasSubstr;
using testing::Not;
using Values = std::vector<Value>;
using Function = std::function<Values(const Values&)>;

struct Fused {
  int kernels;
  std::string explanation;
  Program program;

  std::string emit(std::string_view stage, std::string isa = "") const {
    return driver::emit(program, stage, {.cpu_isa = std::move(isa)});
  }
};

// Compiles for float32 inputs and checks the results. A negative size is dynamic, and equal ones
// share a name.
Fused fuse(const std::vector<ir::Ints>& shapes, const Function& function) {
  Builder builder;
  Values inputs;
  std::vector<Tensor> tensors;
  for (ir::Ints shape : shapes) {
    std::vector<Size> sizes;
    for (std::int64_t& size : shape) {
      sizes.push_back(size < 0 ? Size("n" + std::to_string(-size)) : Size(size));
      size = std::abs(size);
    }
    inputs.push_back(builder.input("x" + std::to_string(inputs.size()), f32, sizes));
    const Tensor& tensor = tensors.emplace_back(ir::make_literal(f32, shape));
    for (std::int64_t i = 0; i < tensor.numel(); ++i) {
      tensor.data<float>()[i] = 1.5 + std::sin(0.7 * i + tensors.size());
    }
  }
  const Program program = builder.finish(function(inputs));
  driver::Compiled compiled(Access::graph(program), {.wait_for_call = true});
  const auto results = compiled.run(tensors);
  const auto primitives = decomp::decompose(*Access::graph(program), {.example = tensors});
  const std::vector<Tensor> expected = ir::interpret(*primitives, tensors);
  for (std::size_t i = 0; i < expected.size(); ++i) {
    const test::Numbers values = test::numbers(expected[i]);
    const double largest =
        std::abs(std::ranges::max(values, {}, [](double x) { return std::abs(x); }));
    EXPECT_EQ(fuzz::difference(results[i], expected[i], 1e-5 * largest), "");
  }
  return {compiled.report().kernels, compiled.report().text, program};
}

Value part(const Value& x, std::int64_t axis, int begin, int end) {
  return slice(x, {axis}, {begin}, {end});
}

TEST(Fusion, NormsAreOneKernelWithNoTemporary) {
  for (const std::int64_t sign : {1, -1}) {
    const ir::Ints shape{sign * 6, sign * 5, sign * 100};
    const Fused fused = fuse({shape, shape, {sign * 100}}, [](const Values& x) {
      return Values{layer_norm(x[0] + x[1], x[2], x[2])};
    });
    EXPECT_EQ(fused.kernels, 1);
    EXPECT_THAT(fused.emit("kernels"), Not(HasSubstr("temporary")));
  }
}

TEST(Fusion, SoftmaxComputesEachExponentialOnce) {
  const Fused fused = fuse({{-4, 3, -9, -37}, {-4, 1, 1, -37}},
                           [](const Values& x) { return Values{softmax(x[0] / 8 + x[1])}; });
  EXPECT_EQ(fused.kernels, 1);
  const std::string text = fused.emit("kernels");
  EXPECT_EQ(text.find("exp("), text.rfind("exp("));
}

TEST(Fusion, SoftmaxOverChannelsIsOneKernel) {
  EXPECT_EQ(
      fuse({{2, 19, -13, -11}}, [](const Values& x) { return Values{softmax(x[0], 1)}; }).kernels,
      1);
}

TEST(Fusion, PassesThroughReshapes) {
  const Fused grouped = fuse({{-3, 8, -5, -7}, {8}}, [](const Values& x) {
    return Values{relu(group_norm(x[0], x[1], x[1], 4))};
  });
  EXPECT_EQ(grouped.kernels, 1);
  const Fused merged = fuse({{6, 5, 32}, {6, 5, 32}}, [](const Values& x) {
    return Values{reshape(softmax(reshape(x[0], {30, 32})), {6, 5, 32}) * x[1]};
  });
  EXPECT_EQ(merged.kernels, 1);
  EXPECT_THAT(merged.emit("kernels"), Not(HasSubstr("floordiv")));
}

TEST(Fusion, PassesThroughATransposeOfRows) {
  EXPECT_EQ(fuse({{4, 5, 6, 32}},
                 [](const Values& x) { return Values{transpose(softmax(x[0]), {0, 2, 1, 3})}; })
                .kernels,
            1);
}

TEST(Fusion, CutsAConcatIntoPiecesWithoutSelects) {
  const Fused fused = fuse({{-9, 4, 96}, {-9, 1, 96}}, [](const Values& x) {
    return Values{x[0] * x[1] + concat({-part(x[0], 2, 48, 96), part(x[0], 2, 0, 48)}, 2) * x[1]};
  });
  EXPECT_EQ(fused.kernels, 1);
  EXPECT_THAT(fused.emit("kernels"), Not(HasSubstr("select")));
  EXPECT_THAT(fused.emit("kernels"), Not(HasSubstr(" if ")));
}

TEST(Fusion, CutsAConcatOfFlattenedTransposes) {
  const Fused fused = fuse({{1, 12, -9, -11}, {1, 12, -5, -6}}, [](const Values& x) {
    const auto boxes = [](const Value& map) {
      return reshape(transpose(map, {0, 2, 3, 1}), {1, -1, 4});
    };
    return Values{concat({boxes(x[0]), boxes(x[1])}, 1)};
  });
  EXPECT_EQ(fused.kernels, 1);
  EXPECT_THAT(fused.emit("kernels"), Not(HasSubstr("select")));
  EXPECT_THAT(fused.emit("kernels"), Not(HasSubstr("floordiv")));
}

TEST(Fusion, ManyPiecesOfARowAreNotOneNest) {
  const Fused fused = fuse({{20, 30}}, [](const Values& x) {
    Values columns;
    for (int i = 0; i < 20; ++i) columns.push_back(reshape(part(x[0], 0, i, i + 1), {30}) * i);
    return Values{stack(columns, 1)};
  });
  EXPECT_EQ(fused.kernels, 1);
  const std::string text = fused.emit("kernels");
  EXPECT_NE(text.find("tiles"), text.rfind("tiles"));
}

TEST(Fusion, ReducesOverAConcatWithGuardedLoads) {
  const Fused fused =
      fuse({{5, -21}, {5, -30}}, [](const Values& x) { return Values{sum(concat(x, 1), {1})}; });
  EXPECT_EQ(fused.kernels, 1);
  EXPECT_THAT(fused.emit("kernels"), HasSubstr(" if "));
}

TEST(Fusion, SiblingsAndSeveralOutputsShareAKernel) {
  const Fused fused = fuse({{-20, -50}}, [](const Values& x) {
    const Value e = exp(x[0]);
    return Values{e, sum(e, {1}), max(x[0], {1}) * 2, e + x[0]};
  });
  EXPECT_EQ(fused.kernels, 1);
}

TEST(Fusion, APerChannelScaleIsNotAKernel) {
  const Fused fused = fuse({{2, 8, 30, 30}, {8}}, [](const Values& x) {
    return Values{relu(batch_norm(x[0], x[1], x[1], x[1], x[1])[0]) + x[0]};
  });
  EXPECT_EQ(fused.kernels, 1);
}

TEST(Fusion, AnExpensiveBroadcastOperandIsComputedOnce) {
  const Fused fused =
      fuse({{300, 200}, {200}}, [](const Values& x) { return Values{x[0] * cos(x[1])}; });
  EXPECT_EQ(fused.kernels, 2);
}

TEST(Fusion, WhatASumDownColumnsCannotHoistIsComputedOnce) {
  const Fused fused = fuse({{6, 13, 1}, {3000}},
                           [](const Values& x) { return Values{sum(exp(x[0]) * x[1], {1})}; });
  EXPECT_EQ(fused.kernels, 2);
}

TEST(Fusion, ATableOfPositionsIsComputedAsItIsCompiled) {
  Builder builder;
  const Value x = builder.input("x", f32, {"n", 3000});
  const Program program = builder.finish({x + sin(arange(builder, 0, 3000, 1, f32))});
  const std::string kernels = driver::emit(program, "kernels", {});
  EXPECT_LT(kernels.find("sin("), kernels.find("kernel 0")) << kernels;
  const Tensor y = compile(program).run({ir::make_literal(f32, {2, 3000})})[0];
  EXPECT_NEAR(y.data<float>()[3007], std::sin(7), 1e-6);
}

TEST(Fusion, ExplainsARefusal) {
  const Fused fused =
      fuse({{40, 50}}, [](const Values& x) { return Values{sum(softmax(x[0]), {0})}; });
  EXPECT_EQ(fused.kernels, 2);
  EXPECT_THAT(fused.explanation,
              HasSubstr("not fused with kernel 0: their reductions do not keep the same axes"));
}

TEST(Fusion, ATileNeverReadsItsNeighbour) {
  const Fused fused = fuse({{40, 50}}, [](const Values& x) {
    const Value rows = softmax(x[0]);
    return Values{rows, rows + concat({part(rows, 0, 1, 40), part(rows, 0, 0, 1)}, 0)};
  });
  EXPECT_EQ(fused.kernels, 2);
  EXPECT_THAT(fused.explanation, HasSubstr("it reads elements that other tiles compute"));
}

TEST(Fusion, CodeGrowsLinearlyWithRoundsOfAStencil) {
  const auto size_after = [](int rounds) {
    const Fused fused = fuse({{-200}}, [&](const Values& inputs) {
      Value x = inputs[0];
      for (int i = 0; i < rounds; ++i) x = part(x, 0, 1, INT32_MAX) + part(x, 0, 0, -1);
      return Values{x};
    });
    return fused.emit("kernels").size();
  };
  EXPECT_LT(size_after(40), 3 * size_after(20));
}

TEST(Schedule, TheLongPartsOfASplitAreCopiedOneAfterAnother) {
  for (const auto& [length, has_one_nest] : {std::pair(10'000, false), std::pair(10, true)}) {
    const Fused fused =
        fuse({{-3, length}}, [](const Values& x) { return split_with_num(x[0], 2, 1); });
    EXPECT_EQ(fused.kernels, 1);
    const std::string kernels = fused.emit("kernels");
    EXPECT_EQ(kernels.find("tiles") == kernels.rfind("tiles"), has_one_nest) << kernels;
  }
}

TEST(Schedule, LongReductionsAreSplit) {
  const auto columns = [](const Values& x) { return Values{sum(x[0] * x[0], {0})}; };
  const auto whole = [](const Values& x) { return Values{mean(x[0])}; };
  for (const Function& function : {Function(columns), Function(whole)}) {
    const Fused fused = fuse({{1001, 75}}, function);
    EXPECT_EQ(fused.kernels, 1);
    EXPECT_THAT(fused.explanation, HasSubstr("a split reduction"));
  }
}

TEST(Schedule, ASplitReductionKeepsItsRowsLong) {
  const Fused fused = fuse({{256, 1000}, {256, 1}},
                           [](const Values& x) { return Values{sum(exp(x[0] - x[1]) * x[0])}; });
  EXPECT_THAT(fused.explanation, HasSubstr("a split reduction"));
  EXPECT_THAT(fused.emit("kernels"), HasSubstr(" < 1000)"));
}

TEST(Schedule, NarrowAxesAndTransposesNeedNoGather) {
  const auto boxes = [](const Values& x) {
    const Values side = split_with_num(x[0], 4, 1);
    return Values{concat({side[2] - side[0], side[3] - side[1], side[0], side[1]}, 1)};
  };
  const auto flipped = [](const Values& x) { return Values{transpose(x[0], {1, 0})}; };
  for (const Fused& fused : {fuse({{-301, 4}}, boxes), fuse({{-301, 3}}, flipped),
                             fuse({{3, -301}}, flipped), fuse({{-301, -77}}, flipped)}) {
    EXPECT_EQ(fused.kernels, 1);
    EXPECT_THAT(fused.emit("llvm"), Not(HasSubstr("llvm.masked.gather")));
    EXPECT_THAT(fused.emit("llvm"), Not(HasSubstr("llvm.masked.scatter")));
  }
}

TEST(Schedule, UnrollingAShortAxisKeepsEachTilesOwnValues) {
  const Fused fused = fuse({{-70, 4}, {-30, 4}}, [](const Values& x) {
    const Values halves = split_with_num(concat(x, 0), 2, 1);
    const Value reach = exp(halves[1]) * 0.5;
    return Values{concat({halves[0] - reach, halves[0] + reach}, 1)};
  });
  EXPECT_EQ(fused.kernels, 1);
  EXPECT_THAT(fused.emit("llvm", "avx2"), HasSubstr("fmul <8 x float>"));
  EXPECT_THAT(fused.emit("llvm", "avx2"), Not(HasSubstr("llvm.masked.gather")));
}

TEST(Schedule, DynamicShapesGetFullVectorsAndAMaskedTail) {
  const Fused fused = fuse({{-5, -37}}, [](const Values& x) { return Values{softmax(x[0])}; });
  EXPECT_THAT(fused.emit("llvm", "sse2"), HasSubstr("llvm.masked.store.v4f32"));
  EXPECT_THAT(fused.emit("llvm", "avx2"), HasSubstr("llvm.masked.store.v8f32"));
  EXPECT_THAT(fused.emit("llvm", "avx512"), HasSubstr("llvm.masked.store.v16f32"));
  EXPECT_THAT(fused.emit("asm", "avx512"), HasSubstr("zmm"));
}

TEST(Schedule, StoresPastTheCacheAreRightAtEveryAlignment) {
  const Fused fused =
      fuse({{-4200, 1003}, {1003}}, [](const Values& x) { return Values{x[0] + x[1]}; });
  EXPECT_THAT(fused.emit("llvm"), HasSubstr("nontemporal"));
}

}  // namespace
}  // namespace canela
