// The stand-in driver runs right kernels right, and catches planted faults.
#include "tests/cuda_host/stand_in.h"

#include <gmock/gmock.h>

#include <array>
#include <bit>

#include "codegen_cuda/nvrtc.h"

namespace canela::cuda {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::Not;
using Ints = std::vector<int>;

constexpr int kJunk = -1;

// `n` picks the fault, so that one compilation serves all.
constexpr const char* kSource = R"(
struct alignas(16) Four { int at[4]; };
extern "C" __global__ void __launch_bounds__(64) fill(int* out, int n) {
  out[blockIdx.x * 64 + threadIdx.x] = n;
}
extern "C" __global__ void increment(int* out, int n) { out[threadIdx.x] += n; }
extern "C" __global__ void __launch_bounds__(64)
sum(int* out, int n) {
  __shared__ int of_warp[2];
  int total = threadIdx.x;
  for (int step = 16; step > 0; step /= 2) total += __shfl_xor_sync(~0u, total, step);
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = total;
  if (n == 0) __syncthreads();
  out[threadIdx.x] = of_warp[0] + of_warp[1];
}
extern "C" __global__ void last_block(int* out, int n) { out[0] = blockIdx.x; }
extern "C" __global__ void planted(int* out, int n) {
  __shared__ alignas(16) int tile[8][8];
  const int thread = threadIdx.x;
  if (n == 0) out[thread + 1] = 0;
  if (n == 1) tile[0][thread % 9] = 0;
  if (n == 2) *reinterpret_cast<Four*>(tile) = *reinterpret_cast<const Four*>(out + 2);
  if (n == 3) *reinterpret_cast<Four*>(out + 1) = Four{};
  if (n == 4) out[0] = thread * 100000000;
  if (n == 5) out[0] = 1 / thread;
  if (n == 6 && thread < 32) __syncthreads();
  if (n == 7 && thread != 5) out[0] = __shfl_sync(~0u, thread, 0);
  if (n == 8 && thread < 32) __syncthreads();
  if (n == 8 && thread >= 32) __syncthreads();
  if (n == 9) out[thread] = tile[thread / 8][thread % 8];
})";

void ok(CUresult result) { ASSERT_EQ(result, CUDA_SUCCESS); }

class StandInTest : public testing::Test {
 protected:
  void SetUp() override {
    static const std::string image =
        compile_sources(std::vector<std::string>{kSource}, 90).front().cubin;
    // Forks, since a fresh process would compile again. The driver has no threads.
    GTEST_FLAG_SET(death_test_style, "fast");
    ok(cuInit(0));
    ok(cuDevicePrimaryCtxRetain(&context, 0));
    ok(cuCtxPushCurrent(context));
    ok(cuModuleLoadData(&module, image.data()));
    ok(cuStreamCreate(&first, CU_STREAM_NON_BLOCKING));
    ok(cuStreamCreate(&second, CU_STREAM_NON_BLOCKING));
    ok(cuMemAlloc(&out, 64 * sizeof(int)));
  }

  void TearDown() override {
    ok(cuCtxSynchronize());
    ok(cuMemFree(out));
    ok(cuStreamDestroy(first));
    ok(cuStreamDestroy(second));
    ok(cuModuleUnload(module));
    ok(cuCtxPopCurrent(nullptr));
  }

  CUfunction kernel(const char* name) const {
    CUfunction function = nullptr;
    ok(cuModuleGetFunction(&function, module, name));
    return function;
  }

  CUresult launch(const char* name, int n, unsigned blocks = 1, unsigned threads = 64) {
    std::array<void*, 2> arguments = {&out, &n};
    return cuLaunchKernel(kernel(name), blocks, 1, 1, threads, 1, 1, 0, first, arguments.data(),
                          nullptr);
  }

  Ints read(CUstream stream) const {
    Ints values(64);
    ok(cuMemcpyDtoHAsync(values.data(), out, 64 * sizeof(int), stream));
    ok(cuStreamSynchronize(stream));
    return values;
  }

  Ints run(const char* name, int n, unsigned blocks = 1, unsigned threads = 64) {
    ok(launch(name, n, blocks, threads));
    return read(first);
  }

  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUstream first = nullptr;
  CUstream second = nullptr;
  CUdeviceptr out = 0;
};
using StandInDeathTest = StandInTest;

TEST_F(StandInTest, AMissingBarrierGivesAWrongSum) {
  for (int i = 0; i < 3; ++i) EXPECT_THAT(run("sum", 0), Each(2016));
  for (int i = 0; i < 3; ++i) EXPECT_THAT(run("sum", 1), Not(Each(2016)));
}

TEST_F(StandInTest, BlocksRunInEitherOrder) {
  const Ints last = {run("last_block", 0, 5)[0], run("last_block", 0, 5)[0],
                     run("last_block", 0, 5)[0]};
  EXPECT_THAT(last, AllOf(Contains(0), Contains(4)));
}

TEST_F(StandInTest, FreshMemoryHoldsJunk) {
  EXPECT_THAT(read(first), Each(kJunk));
  EXPECT_THAT(run("fill", 3), Each(3));
  EXPECT_THAT(run("planted", 9), Each(kJunk));
}

TEST_F(StandInDeathTest, CatchesFaultsInKernels) {
  EXPECT_DEATH(run("planted", 0), "heap-buffer-overflow");
  EXPECT_DEATH(run("planted", 1), "index 8 out of bounds");
  EXPECT_DEATH(run("planted", 2), "misaligned address");
  EXPECT_DEATH(run("planted", 3), "misaligned address");
  EXPECT_DEATH(run("planted", 4), "signed integer overflow");
  EXPECT_DEATH(run("planted", 5), "division by zero");
  EXPECT_DEATH(run("planted", 6), "barrier on line 26, but thread 32 has returned");
  EXPECT_DEATH(run("planted", 7), "shuffle on line 27, but thread 5 has returned");
  EXPECT_DEATH(run("planted", 8), "barrier on line 28, but thread 32 waits at .* line 29");
  EXPECT_DEATH(run("sum", 0, 1, 48), "a warp of 16 threads shuffles");
}

TEST_F(StandInDeathTest, CatchesFaultsOfTheHost) {
  EXPECT_DEATH(*std::bit_cast<volatile int*>(out) = 0, "SEGV");
  Ints on_host(64);
  EXPECT_DEATH((out = std::bit_cast<CUdeviceptr>(on_host.data()), run("fill", 0)), "SEGV");
  ok(launch("fill", 0));
  EXPECT_DEATH((cuModuleUnload(module), read(first)), "unloaded before its kernel has run");
  EXPECT_DEATH((cuMemFreeAsync(out, second), cuCtxSynchronize()), "not allocated at this point");
  EXPECT_DEATH((cuStreamDestroy(first), read(first)), "a handle is destroyed");
}

TEST_F(StandInTest, RefusesWhatTheDriverRefuses) {
  EXPECT_EQ(launch("fill", 0, 1, 65), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch("increment", 0, 1, 1025), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch("fill", 0, 0), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(launch("fill", 0, 1U << 31), CUDA_ERROR_INVALID_VALUE);
  EXPECT_EQ(cuMemsetD32Async(out, 0, 65, first), CUDA_ERROR_INVALID_VALUE);
  ok(cuCtxPopCurrent(nullptr));
  EXPECT_EQ(cuStreamSynchronize(nullptr), CUDA_ERROR_INVALID_CONTEXT);
  ok(cuCtxPushCurrent(context));
}

TEST_F(StandInTest, OnlyAnEventOrdersTwoStreams) {
  ok(launch("fill", 7));
  EXPECT_THAT(read(second), Each(kJunk));
  CUevent event = nullptr;
  ok(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
  ok(cuEventRecord(event, first));
  ok(launch("fill", 8));
  ok(cuStreamWaitEvent(second, event, 0));
  ok(cuEventDestroy(event));
  EXPECT_THAT(read(second), Each(7));
}

TEST_F(StandInTest, OnlyAnEdgeOrdersTwoNodes) {
  for (const std::size_t edges : {0, 1}) {
    int n = 5;
    std::array<void*, 2> arguments = {&out, &n};
    CUDA_KERNEL_NODE_PARAMS node = {kernel("fill"),   1,       1,       1,      64, 1, 1, 0,
                                    arguments.data(), nullptr, nullptr, nullptr};
    CUgraph graph = nullptr;
    CUgraphNode fill = nullptr;
    CUgraphNode increment = nullptr;
    CUgraphExec executable = nullptr;
    ok(cuGraphCreate(&graph, 0));
    ok(cuGraphAddKernelNode(&fill, graph, nullptr, 0, &node));
    node.func = kernel("increment");
    ok(cuGraphAddKernelNode(&increment, graph, &fill, edges, &node));
    ok(cuGraphInstantiateWithFlags(&executable, graph, 0));
    ok(cuGraphLaunch(executable, first));
    n = 100;  // For later launches alone.
    ok(cuGraphExecKernelNodeSetParams(executable, increment, &node));
    EXPECT_THAT(read(first), Each(edges == 1 ? 10 : 5));
    ok(cuGraphLaunch(executable, first));
    EXPECT_THAT(read(first), Each(edges == 1 ? 105 : 5));
    ok(cuGraphExecDestroy(executable));
    ok(cuGraphDestroy(graph));
  }
}

TEST_F(StandInTest, FailsTheChosenCall) {
  cuda_host_fail_call(1);
  ok(cuMemsetD32Async(out, 4, 64, first));
  EXPECT_EQ(cuMemsetD32Async(out, 5, 64, first), CUDA_ERROR_UNKNOWN);
  EXPECT_STREQ(cuda_host_failed_call(), "cuMemsetD32Async");
  EXPECT_THAT(read(first), Each(4));
}

}  // namespace
}  // namespace canela::cuda
