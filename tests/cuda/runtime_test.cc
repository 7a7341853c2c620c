// What a call does on device "cuda": its streams, its memory, its errors and its threads.
#include <gmock/gmock.h>

#include <thread>

#include "tests/cuda/runtime_support.h"

namespace canela::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr const char* kReverseSum =
    "input %x: int32[n] %r = flip(%x, axis=[0]) %y = add(%x, %r) return %y";

const Executable& reverse_sum() {
  static const Executable executable = compile_for_gpu(program_of(kReverseSum));
  return executable;
}

Tensor part_of(const Tensor& whole, std::int64_t start, std::int64_t size) {
  return {whole.data<char>() + start * size_of(whole.dtype()),
          whole.dtype(),
          {size},
          nullptr,
          whole.device()};
}

TEST(RuntimeTest, ServesEverySizeAndAlignment) {
  for (const std::int64_t size : {0, 1, 3, 4, 1024, 1027}) {
    EXPECT_TRUE(matches_interpreter(reverse_sum(), program_of(kReverseSum),
                                    {random_integers(i32, {size})}));
  }
  EXPECT_THAT(on_host(reverse_sum().run({Tensor(nullptr, i32, {0}, nullptr, Device::cuda())})[0]),
              IsEmpty());
}

TEST(RuntimeTest, NamesATensorThatAKernelCouldNotRead) {
  const Tensor x = upload(counting(i32, {100}));
  EXPECT_EQ(error_of([&] { reverse_sum().run({counting(i32, {100})}); }),
            "input 'x': wrong device: expected cuda:0, got cpu");
  EXPECT_THAT(error_of([&] { reverse_sum().run_into({x}, {counting(i32, {100})}); }),
              AllOf(HasSubstr("output 0"), HasSubstr("cuda:0"), HasSubstr("cpu")));
  EXPECT_EQ(error_of([&] { compile(program_of(kReverseSum)).run({x}); }),
            "input 'x': wrong device: expected cpu, got cuda:0");
  const Tensor torn(x.data<char>() + 2, i32, {8}, nullptr, x.device());
  EXPECT_THAT(error_of([&] { reverse_sum().run({torn}); }), HasSubstr("not a multiple of 4"));
  EXPECT_THAT(error_of([&] { x.to(Device::cuda(99)); }), HasSubstr("no device cuda:99"));
}

TEST(RuntimeTest, AnOutputMayOverlapAnInput) {
  for (const std::int64_t shift : {0, 1, 1000}) {
    const Tensor memory = upload(counting(i32, {5000 + shift}));
    reverse_sum().run_into({part_of(memory, 0, 5000)}, {part_of(memory, shift, 5000)});
    EXPECT_THAT(on_host(part_of(memory, shift, 5000)), Each(4999));
    EXPECT_EQ(on_host(part_of(memory, 0, shift)), numbers(counting(i32, {shift})));
  }
}

TEST(RuntimeTest, WritesBackLast) {
  const Executable swap = compile_for_gpu(program_of(R"(input %x: int32[n] input %y: int32[n]
      %d = subtract(%x, %y) write %x = %y write %y = %x return %d, %x)"));
  const Tensor x = upload(tensor(i32, {2}, {5, 7}), Alignment::element);
  const Tensor y = upload(tensor(i32, {2}, {1, 2}));
  const std::vector<Tensor> results = swap.run({x, y});
  EXPECT_THAT(on_host(results[0]), ElementsAre(4, 5));
  EXPECT_THAT(on_host(results[1]), ElementsAre(5, 7));
  EXPECT_THAT(on_host(x), ElementsAre(1, 2));
  EXPECT_THAT(on_host(y), ElementsAre(5, 7));
}

TEST(RuntimeTest, BadDataIsAnErrorAndNothingIsWrittenBack) {
  const Executable executable = compile_for_gpu(program_of(R"(input %x: int64[n] input %i: int64[m]
      %picked = gather(%x, %i) %y = floor_divide(%i, %picked)
      %next = scale(%x, bias=1) write %x = %next return %y)"));
  const Tensor x = upload(counting(i64, {3}));
  const auto run = [&](double index) {
    return on_host(executable.run({x, upload(tensor(i64, {2}, {1, index}))})[0]);
  };
  for (const double index : {3.0, -4.0, 0x1p32, 0x1p62}) {
    EXPECT_EQ(error_of([&] { run(index); }),
              "gather: an index is out of range for an axis of size 3");
  }
  EXPECT_EQ(error_of([&] { run(0); }), "floor_divide: integer division by zero");
  EXPECT_THAT(on_host(x), ElementsAre(0, 1, 2));
  EXPECT_THAT(run(-1), ElementsAre(1, -1));
  EXPECT_THAT(on_host(x), ElementsAre(1, 2, 3));
}

TEST(RuntimeTest, ReadsAnAxisFromEitherDevice) {
  const Executable executable = compile_for_gpu(
      program_of("input %x: float32[2, 3] input %a: int64[1] %y = sum(%x, axis=%a) return %y"));
  const Tensor x = upload(counting(f32, {2, 3}));
  EXPECT_THAT(on_host(executable.run({x, upload(tensor(i64, {1}, {0}))})[0]), ElementsAre(3, 5, 7));
  EXPECT_THAT(on_host(executable.run({x, tensor(i64, {1}, {1})})[0]), ElementsAre(3, 12));
}

// Nothing waits until all is enqueued, every address changes, and each input is dropped at once.
TEST(RuntimeTest, RepeatedCallsOnTwoStreamsKeepTheirOwnMemory) {
  const Executable executable = compile_for_gpu(program_of(kTwoPasses));
  const std::array<OwnStream, 2> streams;
  std::vector<Tensor> inputs;
  std::vector<Tensor> results;
  inputs.reserve(12);
  results.reserve(12);
  for (int i = 0; i < 12; ++i) {
    inputs.push_back(upload(tensor(i32, {2, 2}, {0, 0, 0, 1.0 * i}),
                            i % 3 == 2 ? Alignment::element : Alignment::vector, streams[i % 2]));
  }
  for (int i = 0; i < 12; ++i) {
    const std::vector<Tensor> once = executable.run({std::move(inputs[i])}, streams[i % 2]);
    results.push_back(executable.run(once, streams[i % 2])[0]);
  }
  for (int i = 12; i-- > 0;) {
    EXPECT_THAT(on_host(results[i], streams[i % 2]), ElementsAre(2 * i, 6 * i, 6 * i, 11 * i));
  }
}

TEST(RuntimeTest, AResultOutlivesItsExecutable) {
  const OwnStream stream;
  const Tensor x = upload(counting(i32, {3}), Alignment::vector, stream);
  const Tensor y = compile_for_gpu(program_of(R"(input %x: int32[3]
      %c = prim.constant(data=int32[3]{10, 30, 20}) %y = add(%x, %c) return %y)"))
                       .run({x}, stream)[0];
  EXPECT_THAT(on_host(y, stream), ElementsAre(10, 31, 22));
}

TEST(RuntimeTest, ServesManyThreads) {
  const Executable executable = compile_for_gpu(program_of(kTwoPasses));
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int id = 0; id < 6; ++id) {
    threads.emplace_back([&, id] {
      const OwnStream own;
      const Stream stream = {id % 2 == 0 ? own.handle : nullptr};
      for (std::int64_t call = 0; call < 20; ++call) {
        const std::int64_t size = 2 + call % 3;
        const Tensor x = tensor(i32, {size, size}, Numbers(size * size, id));
        const Tensor y = executable.run({x.to(Device::cuda(), stream)}, stream)[0];
        EXPECT_THAT(on_host(y, stream), Each(id * (1 + 2 * size)));
      }
    });
  }
}

}  // namespace
}  // namespace canela::test
