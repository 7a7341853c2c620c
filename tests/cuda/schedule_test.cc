// Each GPU schedule against the interpreter, at the sizes on both sides of its limits.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "canela/error.h"
#include "tests/cuda/support.h"

namespace canela::test {
namespace {

using Shapes = std::vector<ir::Ints>;

// One compilation of a program whose inputs all have the shape.
void expect_right_on(const std::string& text, DType dtype, const Shapes& shapes, int inputs = 1) {
  const Program program = program_of(text);
  const Executable executable = compile_for_gpu(program);
  for (const ir::Ints& shape : shapes) {
    std::vector<Tensor> tensors;
    tensors.reserve(inputs);
    for (int i = 0; i < inputs; ++i) tensors.push_back(random_integers(dtype, shape));
    EXPECT_TRUE(matches_interpreter(executable, program, tensors, 1e-5));
  }
}

TEST(Schedules, PointwiseWithEveryTail) {
  for (const DType dtype : {i8, f16, f32, f64}) {
    expect_right_on(fmt::format("input %x: {0}[n] input %y: {0}[n] %z = multiply(%x, %y) return %z",
                                name_of(dtype)),
                    dtype, {{0}, {1}, {15}, {16}, {17}, {4099}}, 2);
  }
}

TEST(Schedules, BroadcastAlongRowsOfAnyLength) {
  expect_right_on(R"(input %x: float32[c, n] %first = slice(%x, axes=[1], starts=[0], ends=[1])
                     %y = add(%x, %first) return %y)",
                  f32, {{7, 1}, {7, 3}, {8, 48}, {9, 49}});
}

TEST(Schedules, RowsOfEveryBucket) {
  Shapes shapes{{0, 4}, {70, 1}, {70, 5}};
  for (const std::int64_t limit : {128, 1024, 8192}) {
    for (const std::int64_t more : {0, 1, 4}) shapes.push_back({3, limit + more});
  }
  expect_right_on("input %x: float32[m, n] %y = softmax(%x, axis=1) return %y", f32, shapes);
  expect_right_on("input %x: float32[m, n] %y = layer_norm(%x, begin_norm_axis=1) return %y", f32,
                  shapes);
}

TEST(Schedules, StaticRows) {
  for (const std::int64_t length : {3, 33, 768, 4096, 20000}) {
    expect_right_on(
        fmt::format("input %x: float32[m, {}] %y = softmax(%x, axis=1) return %y", length), f32,
        {{1, length}, {9, length}});
  }
}

TEST(Schedules, Columns) {
  const char* text = "input %x: float32[{}] %y = sum(%x, axis=[0]) return %y";
  expect_right_on(fmt::format(fmt::runtime(text), "m, n"), f32,
                  {{0, 5}, {1, 1}, {300, 33}, {1000, 64}});
  expect_right_on(fmt::format(fmt::runtime(text), "m, 12"), f32, {{0, 12}, {5, 12}, {5001, 12}});
  expect_right_on("input %x: float32[b, m, 40] %y = softmax(%x, axis=1) return %y", f32,
                  {{2, 1, 40}, {2, 130, 40}});
}

TEST(Schedules, WholeTensors) {
  for (const DType dtype : {i64, f32}) {
    expect_right_on(fmt::format("input %x: {}[n] %sum = sum(%x) %top = max(%x) return %sum, %top",
                                name_of(dtype)),
                    dtype, {{1}, {3}, {8192}, {8193}, {100'003}});
  }
}

TEST(Schedules, Transposes) {
  for (const DType dtype : {i8, f16, f32, f64}) {
    expect_right_on(
        fmt::format("input %x: {}[b, m, n] %y = transpose(%x, perm=[0, 2, 1]) return %y",
                    name_of(dtype)),
        dtype, {{0, 4, 4}, {2, 1, 70}, {2, 33, 65}, {1, 80, 144}});
  }
}

TEST(Schedules, Windows) {
  expect_right_on(R"(input %x: float32[n, 3, h, w]
                     %y = pool2d(%x, kernel_size=[3, 3], strides=[2, 2], paddings=[1, 1],
                                 pooling_type="max") return %y)",
                  f32, {{1, 3, 3, 3}, {2, 3, 17, 24}});
}

TEST(Schedules, AnIndexOutOfRangeIsAnErrorAndTheNextCallWorks) {
  const Program program = program_of(
      "input %x: float32[n, 8] input %i: int64[k] %y = gather(%x, %i, axis=0) return %y");
  const Executable executable = compile_for_gpu(program);
  const Tensor rows = random_reals(f32, {5, 8});
  const auto inputs = upload({rows, random_integers(i64, {300}, 0, 5)});
  EXPECT_THAT([&] { executable.run(inputs); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("gather")));
  EXPECT_TRUE(matches_interpreter(executable, program, {rows, random_integers(i64, {300}, 0, 4)}));
}

}  // namespace
}  // namespace canela::test
