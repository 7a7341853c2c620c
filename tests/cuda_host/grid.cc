#include "tests/cuda_host/grid.h"

#include <fmt/format.h>
#include <sanitizer/common_interface_defs.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "tests/cuda_host/stand_in.h"

// Saves the registers that a callee keeps and goes on with another stack. `swapcontext` would make
// a system call each time.
extern "C" void cuda_host_switch_stack(void** from, void* to);
asm(R"(
  .pushsection .text
  .local cuda_host_switch_stack
cuda_host_switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace cuda_host {
namespace {

constexpr unsigned kWarp = 32;
constexpr unsigned kMaxThreads = 1024;
constexpr std::size_t kMaxSharedBytes = 48 << 10;
// As much local memory as a thread of a GPU may have.
constexpr std::size_t kStackBytes = 512 << 10;
constexpr std::size_t kPage = 4096;

enum class Stop : std::uint8_t { end, barrier, shuffle };

struct Fiber {
  void* stack = nullptr;
  void* stack_pointer = nullptr;
  Stop stop = Stop::end;
  int line = 0;
  unsigned source_lane = 0;
  Word given = 0;
  Word taken = 0;
};

class Processor {
 public:
  static Processor& get() {
    static Processor& processor = *new Processor;
    return processor;
  }

  void run(std::string_view name, const Kernel& kernel, unsigned blocks, unsigned threads,
           std::span<const Word> arguments) {
    name_ = name;
    kernel_ = &kernel;
    arguments_ = arguments.data();
    machine_.block_size.x = threads;
    machine_.grid_size.x = blocks;
    // The parity of the bits has no period, so each kernel of a repeated program sees both orders.
    const bool is_backwards = __builtin_parity(launches_++) != 0;
    for (unsigned i = 0; i < blocks; ++i) {
      machine_.block.x = is_backwards ? blocks - 1 - i : i;
      are_threads_backwards_ = is_backwards != (i % 2 == 1);
      run_block(std::span(fibers_).first(threads));
    }
  }

 private:
  Processor() {
    machine_.barrier = [](int line) { get().suspend(Stop::barrier, line); };
    machine_.shuffle = [](unsigned mask, Word value, unsigned lane, int line) {
      return get().shuffle(mask, value, lane, line);
    };
    machine_.declare_shared = [](void* memory, unsigned long bytes) {
      get().declare_shared(memory, bytes);
    };
  }

  std::size_t in_order(std::size_t i, std::size_t count) const {
    return are_threads_backwards_ ? count - 1 - i : i;
  }

  void run_block(std::span<Fiber> threads) {
    shared_.clear();
    shared_bytes_ = 0;
    const std::size_t warps = (threads.size() + kWarp - 1) / kWarp;
    do {
      for (std::size_t i = 0; i < warps; ++i) {
        const std::span<Fiber> rest = threads.subspan(in_order(i, warps) * kWarp);
        run_warp(rest.first(std::min<std::size_t>(kWarp, rest.size())));
      }
      require_together(threads);
    } while (threads[0].stop == Stop::barrier);
  }

  void run_warp(std::span<Fiber> lanes) {
    while (true) {
      for (std::size_t i = 0; i < lanes.size(); ++i) resume(lanes[in_order(i, lanes.size())]);
      require_together(lanes);
      if (lanes[0].stop != Stop::shuffle) return;
      if (lanes.size() != kWarp) stop(fmt::format("a warp of {} threads shuffles", lanes.size()));
      for (Fiber& lane : lanes) lane.taken = lanes[lane.source_lane].given;
    }
  }

  void require_together(std::span<const Fiber> threads) const {
    for (const Fiber& thread : threads) {
      if (thread.stop == threads[0].stop && thread.line == threads[0].line) continue;
      stop(fmt::format("{}, but {}", place_of(threads[0]), place_of(thread)));
    }
  }

  std::string place_of(const Fiber& fiber) const {
    if (fiber.stop == Stop::end) return fmt::format("thread {} has returned", number_of(fiber));
    return fmt::format("thread {} waits at the {} on line {}", number_of(fiber),
                       fiber.stop == Stop::barrier ? "barrier" : "shuffle", fiber.line);
  }

  [[noreturn]] void stop(const std::string& why) const {
    fault(fmt::format("in block {} of {}: {}", machine_.block.x, name_, why).c_str());
  }

  unsigned number_of(const Fiber& fiber) const { return &fiber - fibers_.data(); }

  void resume(Fiber& fiber) {
    if (fiber.stack == nullptr) create(fiber);
    machine_.thread.x = number_of(fiber);
    void* fake_stack = nullptr;
    __sanitizer_start_switch_fiber(&fake_stack, fiber.stack, kStackBytes);
    cuda_host_switch_stack(&host_stack_pointer_, fiber.stack_pointer);
    __sanitizer_finish_switch_fiber(fake_stack, nullptr, nullptr);
  }

  void suspend(Stop stop, int line) {
    Fiber& fiber = fibers_[machine_.thread.x];
    fiber.stop = stop;
    fiber.line = line;
    void* fake_stack = nullptr;
    __sanitizer_start_switch_fiber(&fake_stack, host_stack_, host_stack_bytes_);
    cuda_host_switch_stack(&fiber.stack_pointer, host_stack_pointer_);
    __sanitizer_finish_switch_fiber(fake_stack, &host_stack_, &host_stack_bytes_);
  }

  // A fiber serves its thread's number in every block of every launch.
  [[noreturn]] static void serve() {
    Processor& self = get();
    __sanitizer_finish_switch_fiber(nullptr, &self.host_stack_, &self.host_stack_bytes_);
    while (true) {
      self.kernel_->run(&self.machine_, self.arguments_);
      self.suspend(Stop::end, 0);
    }
  }

  void create(Fiber& fiber) const {
    fiber.stack = mmap(nullptr, kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (fiber.stack == MAP_FAILED) stop("no memory for a thread's stack");
    mprotect(fiber.stack, kPage, PROT_NONE);
    // Staggered, so that the tops of the stacks do not fight for one set of the cache.
    const std::size_t top = kStackBytes - std::size_t{number_of(fiber) % 64} * 576;
    // What the switch pops: six registers and where to go. Then `serve`'s null return address.
    void** frame = static_cast<void**>(fiber.stack) + top / sizeof(void*) - 8;
    frame[6] = reinterpret_cast<void*>(&serve);
    fiber.stack_pointer = static_cast<void*>(frame);
  }

  Word shuffle(unsigned mask, Word value, unsigned lane, int line) {
    if (mask != ~0U) stop(fmt::format("the shuffle on line {} leaves out lanes", line));
    Fiber& fiber = fibers_[machine_.thread.x];
    fiber.given = value;
    fiber.source_lane = lane;
    suspend(Stop::shuffle, line);
    return fiber.taken;
  }

  // The first thread of a block to pass a declaration fills it.
  void declare_shared(void* memory, std::size_t bytes) {
    if (std::ranges::find(shared_, memory) != shared_.end()) return;
    shared_.push_back(memory);
    shared_bytes_ += bytes;
    if (shared_bytes_ > kMaxSharedBytes) stop("more than 48 KB of static shared memory");
    std::memset(memory, kJunk, bytes);
  }

  Machine machine_;
  std::array<Fiber, kMaxThreads> fibers_;
  unsigned launches_ = 0;
  // Of the host's thread that waits for the launch.
  const void* host_stack_ = nullptr;
  std::size_t host_stack_bytes_ = 0;
  void* host_stack_pointer_ = nullptr;
  // Of the running launch.
  std::string_view name_;
  const Kernel* kernel_ = nullptr;
  const Word* arguments_ = nullptr;
  // Of the running block.
  bool are_threads_backwards_ = false;
  std::vector<void*> shared_;
  std::size_t shared_bytes_ = 0;
};

}  // namespace

void run_grid(std::string_view name, const Kernel& kernel, unsigned blocks, unsigned threads,
              std::span<const Word> arguments) {
  Processor::get().run(name, kernel, blocks, threads, arguments);
}

}  // namespace cuda_host
