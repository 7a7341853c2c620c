// What a call does: its errors, its variants, its memory and its threads.
#include <gmock/gmock.h>

#include <filesystem>
#include <limits>
#include <thread>

#include "canela/canela.h"
#include "driver/api/compiled.h"
#include "driver/debug/observers.h"
#include "tests/ir/support.h"

namespace canela {
namespace {

using test::counting;
using test::error_of;
using test::Numbers;
using test::numbers;
using test::tensor;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

Executable compiled(const std::string& text, const CompileOptions& options = {}) {
  return compile(Program::from_text("canela 1\n" + text), options);
}

int compilations(const Executable& executable) {
  return Access::compiled(executable).report().compilations;
}

Tensor filled(DType dtype, const ir::Ints& shape, double value) {
  Tensor result = ir::make_literal(dtype, shape);
  for (std::int64_t i = 0; i < result.numel(); ++i) ir::store(result, i, value);
  return result;
}

constexpr const char* kAdd = R"(input %x: float32[a, 3] input %y: float32[b, 3]
                                %z = add(%x, %y) return %z)";

TEST(Executable, NamesTheWrongInput) {
  const Executable exe = compiled(kAdd);
  const Tensor good = counting(f32, {2, 3});
  const auto error_with = [&](const Tensor& y) { return error_of([&] { exe.run({good, y}); }); };
  EXPECT_EQ(error_of([&] { exe.run({good}); }), "expected 2 inputs, got 1");
  EXPECT_EQ(error_with(counting(i64, {2, 3})),
            "input 'y': wrong dtype: expected float32[b, 3], got int64[2, 3]");
  EXPECT_EQ(error_with(counting(f32, {6})),
            "input 'y': wrong rank: expected float32[b, 3], got float32[6]");
  EXPECT_THAT(error_with(counting(f32, {2, 4})), HasSubstr("input 'y': axis 1 must have size 3"));
  EXPECT_EQ(error_with(Tensor(nullptr, f32, {2, 3})), "input 'y' has no data");
  EXPECT_THAT(error_with(counting(f32, {5, 3})),
              AllOf(HasSubstr("add: "), HasSubstr("expected 2 (a) or 1, got 5 (b)"),
                    HasSubstr("b is axis 0 of input 'y'")));
  EXPECT_EQ(compilations(exe), 1);
}

TEST(Executable, RefusesUnknownOptions) {
  EXPECT_THAT(error_of([] { compiled(kAdd, {.device = "tpu"}); }), HasSubstr("got 'tpu'"));
  EXPECT_THAT(error_of([] { compiled(kAdd, {.cpu_isa = "neon"}); }), HasSubstr("'neon'"));
}

TEST(Executable, CompilesAgainOnlyForANewKindOfBroadcast) {
  const Executable exe = compiled(kAdd);
  for (const std::int64_t rows : {4, 0, 1, 200}) {
    EXPECT_EQ(exe.run({counting(f32, {rows, 3}), counting(f32, {rows, 3})})[0].shape()[0], rows);
  }
  EXPECT_EQ(compilations(exe), 1);
  EXPECT_THAT(numbers(exe.run({counting(f32, {2, 3}), counting(f32, {1, 3})})[0]),
              ElementsAre(0, 2, 4, 3, 5, 7));
  exe.run({counting(f32, {9, 3}), counting(f32, {1, 3})});
  EXPECT_EQ(compilations(exe), 2);
}

TEST(Executable, OneVariantServesEveryBroadcastPastTheCap) {
  Builder builder;
  Value total = builder.input("x0", i32, {"n0"});
  for (const std::string i : {"1", "2", "3", "4"})
    total = total + builder.input("x" + i, i32, {"n" + i});
  const Executable exe = compile(builder.finish({total}));
  for (int pattern = 1; pattern < 32; ++pattern) {
    std::vector<Tensor> inputs;
    inputs.reserve(5);
    for (int i = 0; i < 5; ++i) inputs.push_back(counting(i32, {(pattern >> i & 1) != 0 ? 3 : 1}));
    const int full = std::popcount(static_cast<unsigned>(pattern));
    EXPECT_THAT(numbers(exe.run(inputs)[0]), ElementsAre(0, full, 2 * full));
  }
  EXPECT_EQ(compilations(exe), 9);
}

TEST(Executable, AShortAxisInTheFirstCallCostsNoLaterCompilation) {
  driver::Compiled exe(test::parse("input %x: float32[n, k] %y = sum(%x, axis=[1]) return %y"),
                       {.wait_for_call = true});
  for (const std::int64_t width : {4, 5, 100, 0}) {
    const auto results = exe.run(std::vector{filled(f32, {1000, width}, 2)});
    EXPECT_THAT(numbers(results[0]), Each(2 * width));
  }
  EXPECT_EQ(exe.report().compilations, 1);
}

TEST(Executable, ReadsAnAxisFromAnInputAtEachCall) {
  const Executable exe =
      compiled("input %x: float32[2, 3] input %a: int64[1] %y = sum(%x, axis=%a) return %y");
  const Tensor axis = tensor(i64, {1}, {0});
  EXPECT_THAT(numbers(exe.run({counting(f32, {2, 3}), axis})[0]), ElementsAre(3, 5, 7));
  ir::store(axis, 0, 1.0);
  EXPECT_THAT(numbers(exe.run({counting(f32, {2, 3}), axis})[0]), ElementsAre(3, 12));
}

TEST(Executable, RunsIntoItsOwnInput) {
  const Executable exe =
      compiled("input %x: int32[n] %r = flip(%x, axis=[0]) %y = add(%x, %r) return %y");
  const Tensor x = counting(i32, {100'000});
  exe.run_into({x}, {x});
  EXPECT_THAT(numbers(x), Each(99'999));
  EXPECT_EQ(error_of([&] { exe.run_into({x}, {counting(i32, {4})}); }),
            "output 0: expected int32[100000], got int32[4]");
}

TEST(Executable, BadDataIsAnErrorAndNothingIsWrittenBack) {
  const Executable exe = compiled(R"(input %x: int64[n] input %i: int64[m]
      %picked = gather(%x, %i) %y = floor_divide(%i, %picked)
      %next = scale(%x, bias=1) write %x = %next return %y)");
  const Tensor x = counting(i64, {3});
  EXPECT_EQ(error_of([&] { exe.run({x, tensor(i64, {2}, {1, 3})}); }),
            "gather: an index is out of range for an axis of size 3");
  EXPECT_EQ(error_of([&] { exe.run({x, tensor(i64, {2}, {1, 0})}); }),
            "floor_divide: integer division by zero");
  EXPECT_THAT(numbers(x), ElementsAre(0, 1, 2));
  EXPECT_THAT(numbers(exe.run({x, tensor(i64, {2}, {1, -1})})[0]), ElementsAre(1, -1));
  EXPECT_THAT(numbers(x), ElementsAre(1, 2, 3));
}

TEST(Executable, LongSumsStayAccurate) {
  for (const std::string axis : {"0", "1"}) {
    const Executable exe =
        compiled("input %x: float32[n, m] %y = sum(%x, axis=[" + axis + "]) return %y");
    const Tensor x =
        filled(f32, axis == "0" ? ir::Ints{1'000'000, 2} : ir::Ints{2, 1'000'000}, 0.1);
    EXPECT_THAT(numbers(exe.run({x})[0]), Each(testing::DoubleNear(100'000, 0.1)));
  }
  const Executable half = compiled("input %x: float16[n] %y = sum(%x) return %y");
  EXPECT_THAT(numbers(half.run({filled(f16, {4096}, 1)})[0]), ElementsAre(4096));
}

TEST(Executable, CountsPast32Bits) {
  const Executable exe = compiled(
      "input %x: int64[1, 1] %e = expand(%x, shape=[65537, 32768]) %y = sum(%e) return %y");
  EXPECT_THAT(numbers(exe.run({filled(i64, {1, 1}, 1)})[0]), ElementsAre(2147516416.0));
}

TEST(Executable, TheNumberOfThreadsChangesNoBit) {
  const std::string text =
      "input %x: float32[n, m] %s = sin(%x) %a = sum(%s) %b = sum(%s, axis=[0]) return %a, %b";
  const Tensor x = counting(f32, {3001, 129});
  const int before = num_threads();
  set_num_threads(5);
  const auto alone = compiled(text, {.max_threads = 1}).run({x});
  const auto together = compiled(text).run({x});
  set_num_threads(before);
  EXPECT_EQ(numbers(alone[0]), numbers(together[0]));
  EXPECT_EQ(numbers(alone[1]), numbers(together[1]));
}

TEST(Executable, ServesManyThreadsWithDifferentSizes) {
  const Executable exe = compiled(R"(input %x: float32[a, n] input %y: float32[b, n]
                                     %z = add(%x, %y) %p = softmax(%z) return %p)");
  std::vector<std::jthread> threads;
  threads.reserve(8);
  for (int id = 0; id < 8; ++id) {
    threads.emplace_back([&, id] {
      for (std::int64_t rows = 1; rows < 40; ++rows) {
        const std::int64_t length = 4 << id;
        const auto results = exe.run(
            {filled(f32, {rows, length}, id), filled(f32, {id % 2 == 0 ? rows : 1, length}, 1)});
        EXPECT_THAT(numbers(results[0]), Each(1.0 / length));
      }
    });
  }
}

class Diagnostics : public testing::Test {
 protected:
  void SetUp() override { setenv("CANELA_DUMP", folder.c_str(), 1); }
  void TearDown() override {
    unsetenv("CANELA_DUMP");
    std::filesystem::remove_all(folder);
  }
  std::vector<std::string> extensions() const {
    std::vector<std::string> found;
    for (const auto& file : std::filesystem::directory_iterator(folder))
      found.push_back(file.path().extension());
    return found;
  }

  std::filesystem::path folder =
      std::filesystem::path(testing::TempDir()) / ("dépôt-" + std::to_string(getpid()));
};

TEST_F(Diagnostics, DumpWritesEveryStage) {
  compiled(kAdd);
  EXPECT_THAT(extensions(), testing::UnorderedElementsAre(".ir", ".primitives", ".kernels",
                                                          ".schedules", ".llvm", ".asm"));
}

TEST_F(Diagnostics, CheckNamesAndSavesTheKernelThatDiffers) {
  const auto program =
      test::parse("input %x: float32[n, 50] %p = softmax(%x) %y = sum(%p, axis=[0]) return %y");
  const auto variant =
      driver::compile_without_call(*program, {}, driver::Backend::of({}), {}).front();
  const std::vector inputs{filled(f32, {50, 50}, 1)};
  const auto plan = variant->phases[0].plan->bind(*variant->signature().bind(inputs));
  const std::vector outputs = plan->allocate_outputs({});
  const auto check = driver::kernel_check(variant->phases[0], *plan, {});
  plan->run(inputs, outputs, {.observer = check});

  const auto spoil = [&](std::size_t step, std::span<void* const> buffers) {
    outputs[0].data<float>()[7] = 3;
    check(step, buffers);
  };
  const std::string error = error_of([&] { plan->run(inputs, outputs, {.observer = spoil}); });
  EXPECT_THAT(error, HasSubstr("gives 3 at element 7 of float32[1, 50]"));
  EXPECT_THAT(error, HasSubstr("kernel 1 ("));
  EXPECT_TRUE(std::filesystem::exists(error.substr(error.find(folder.string()))));
}

}  // namespace
}  // namespace canela
