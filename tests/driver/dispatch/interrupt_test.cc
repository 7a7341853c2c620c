// A host stops a compilation or a call, and goes on using the program.
#include "ir/interrupt.h"

#include <gmock/gmock.h>

#include <latch>
#include <thread>

#include "canela/canela.h"
#include "driver/api/compiled.h"
#include "runtime/cpu/thread_pool.h"
#include "tests/ir/support.h"

namespace canela {
namespace {

struct Stopped {};

/// The next check throws Stopped.
class StopAtNextCheck {
 public:
  StopAtNextCheck() {
    check_interrupt();
    std::this_thread::sleep_for(std::chrono::milliseconds(120));
  }

 private:
  Interruptible scope_{[] { throw Stopped(); }};
};

TEST(InterruptTest, AStoppedCompilationOrCallLeavesNoTrace) {
  const Program program =
      Program::from_text("canela 1 input %x: float32[n] %y = add(%x, %x) write %x = %y return %y");
  driver::Compiled compiled(Access::graph(program), {.wait_for_call = true});
  const Tensor x = test::tensor(f32, {2}, {1, 2});
  for (const int compilations : {0, 1}) {
    const test::Numbers before = test::numbers(x);
    {
      const StopAtNextCheck stop;
      EXPECT_THROW(compiled.run({&x, 1}), Stopped);
    }
    EXPECT_EQ(compiled.report().compilations, compilations);
    EXPECT_EQ(test::numbers(x), before);
    compiled.run({&x, 1});
  }
  EXPECT_THAT(test::numbers(x), testing::ElementsAre(4, 8));
}

TEST(InterruptTest, WaitingForAnotherThreadsCompilationStops) {
  InterruptibleMutex compiling;
  std::latch is_held(1);
  std::latch is_done(1);
  const std::jthread holder([&] {
    const std::scoped_lock lock(compiling);
    is_held.count_down();
    is_done.wait();
  });
  is_held.wait();
  const Interruptible scope([] { throw Stopped(); });
  EXPECT_THROW(compiling.lock(), Stopped);
  is_done.count_down();
}

TEST(InterruptTest, ThePoolStartsNoMoreTasks) {
  constexpr int kTasks = 100'000;
  std::atomic<int> started = 0;
  const auto task = [&](std::size_t /*index*/) {
    ++started;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  };
  const Interruptible scope([] { throw Stopped(); });
  EXPECT_THROW(runtime::for_each_in_parallel(kTasks, task), Stopped);
  EXPECT_LT(started, kTasks);
}

}  // namespace
}  // namespace canela
