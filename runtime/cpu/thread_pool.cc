#include "runtime/cpu/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <exception>
#include <vector>

#include "canela/resources.h"
#include "runtime/cpu/float_mode.h"
#include "runtime/cpu/thread_count.h"

namespace canela::runtime {
namespace {

using enum std::memory_order;

// Long enough to bridge the gap between two calls from Python, short enough to leave the cores to
// another library's threads.
constexpr std::chrono::microseconds kSpinTime{90};

template <class Condition>
bool spin_until(Condition holds) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int i = 0; i < 32; ++i) {
      if (holds()) return true;
      relax();
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

void futex(std::atomic<std::uint32_t>& word, int operation) {
  syscall(SYS_futex, &word, operation, 1, nullptr);
}

struct Job {
  Task task;
  void* context;
  std::int64_t count;
  /// The number of indices in one ticket, which is the unit that a worker claims.
  std::int64_t grain;
  FloatMode float_mode;
};

constexpr std::int64_t kMaxTickets = 1 << 20;
// A claim takes a third of what is left: fewer atomic operations, and still some to steal.
constexpr std::int64_t kClaimsInShare = 3;
constexpr int kEpochBits = 11;

/// The tickets left in one worker's share.
struct Tickets {
  std::uint64_t begin : 21;
  std::uint64_t end : 21;
  std::uint64_t workers : 11;
  std::uint64_t epoch : kEpochBits;

  /// A worker that is late from an earlier job has not woken its children for this one, so it may
  /// not join. Epochs wrap, so the count of workers is what keeps it out of a narrower job.
  [[nodiscard]] bool has_one_for(int worker, std::uint32_t called_in) const {
    return begin < end && worker < workers && epoch == called_in % (1U << kEpochBits);
  }
};
static_assert(kMaxThreads < 1 << 11);

// 128 bytes apart, because processors fetch cache lines in pairs.
struct Worker {
  // A spinning worker gets all it needs to start from this one cache line.
  alignas(128) std::atomic<std::uint32_t> epoch;
  std::atomic<Tickets> tickets;
  /// Read it only while holding a ticket: the caller waits for those before it deals another job.
  Job job;

  alignas(128) std::atomic<std::uint32_t> asleep;
};

/// Worker 0 is the caller. The threads are detached and the pool has no destructor, so it works
/// until the process is gone.
class ThreadPool {
 public:
  /// False if another caller has the pool.
  bool try_run(Job job, int workers) {
    if (busy_.exchange(true, acquire)) return false;
    while (threads_ + 1 < workers && start_thread(threads_ + 1)) ++threads_;
    deal(job, std::min(workers, threads_ + 1));
    work(0, epoch_);
    const auto finished = [&] { return unfinished_.load(acquire) == 0; };
    if (!spin_until(finished)) {
      while (!finished()) sched_yield();
    }
    busy_.store(false, release);
    return true;
  }

  /// Resets the pool in a forked child, which has none of the threads.
  void forget_threads() {
    for (int i = 0; i <= threads_; ++i) {
      workers_[i].tickets = Tickets{};
      workers_[i].asleep = 0;
    }
    threads_ = 0;
    busy_ = false;
  }

 private:
  bool start_thread(int index);

  void deal(Job job, int workers) {
    job.grain = (job.count - 1) / kMaxTickets + 1;
    const auto tickets = static_cast<std::uint32_t>((job.count - 1) / job.grain + 1);
    const std::uint64_t shares = workers;
    unfinished_.store(tickets, relaxed);
    ++epoch_;
    // Last to first, so that a worker finds the shares of those it wakes already dealt.
    for (std::uint64_t i = shares; i-- > 0;) {
      Worker& worker = workers_[i];
      worker.job = job;
      worker.tickets.store({tickets * i / shares, tickets * (i + 1) / shares, shares, epoch_},
                           release);
      worker.epoch.store(epoch_, release);
    }
  }

  [[noreturn]] void serve(int self) {
    Worker& worker = workers_[self];
    for (;;) {
      const std::uint32_t seen = worker.epoch.load(acquire);
      work(self, seen);
      const auto called = [&] { return worker.epoch.load() != seen; };
      if (spin_until(called)) continue;
      worker.asleep = 1;
      while (worker.asleep != 0 && !called()) futex(worker.asleep, FUTEX_WAIT_PRIVATE);
      worker.asleep = 0;
    }
  }

  void work(int self, std::uint32_t epoch) {
    const int workers = workers_[self].tickets.load(acquire).workers;
    wake_children(self, workers);
    for (int i = 0; i < workers; ++i) drain((self + i) % workers, self, epoch);
  }

  // Waking is a system call, so it spreads as a tree rather than holding up the caller.
  void wake_children(int self, int workers) {
    for (int child = 2 * self + 1; child < std::min(2 * self + 3, workers); ++child) {
      std::atomic_thread_fence(seq_cst);
      std::atomic<std::uint32_t>& asleep = workers_[child].asleep;
      if (asleep != 0 && asleep.exchange(0) != 0) futex(asleep, FUTEX_WAKE_PRIVATE);
    }
  }

  // The owner takes tickets from the front and thieves from the back, so that the owner keeps the
  // data it had in the last call. A claim waits for all of the thread's stores, so each takes a
  // part of what is left, and only the last ones are small.
  void drain(int owner, int self, std::uint32_t epoch) {
    Worker& share = workers_[owner];
    std::int64_t done = 0;
    Tickets left = share.tickets.load(relaxed);
    while (left.has_one_for(self, epoch)) {
      Tickets rest = left;
      const std::int64_t count = (left.end - left.begin - 1) / kClaimsInShare + 1;
      const std::int64_t first = owner == self ? left.begin : left.end - count;
      if (owner == self) {
        rest.begin += count;
      } else {
        rest.end -= count;
      }
      if (!share.tickets.compare_exchange_weak(left, rest, acquire, relaxed)) continue;
      run_tickets(share.job, first, count, self);
      done += count;
      left = rest;
    }
    if (done != 0) unfinished_.fetch_sub(done, release);
  }

  static void run_tickets(Job job, std::int64_t first, std::int64_t count, int self) {
    if (self != 0) job.float_mode.set();
    const std::int64_t begin = first * job.grain;
    const std::int64_t end = begin + std::min(count * job.grain, job.count - begin);
    for (std::int64_t index = begin; index < end; ++index) job.task(job.context, index, self);
  }

  std::atomic<bool> busy_;
  int threads_ = 0;
  std::uint32_t epoch_ = 0;
  alignas(128) std::atomic<std::int64_t> unfinished_;
  std::array<Worker, kMaxThreads> workers_{};
};

constinit ThreadPool thread_pool;
[[maybe_unused]] const int kForkHandler =
    pthread_atfork(nullptr, nullptr, [] { thread_pool.forget_threads(); });

bool ThreadPool::start_thread(int index) {
  const auto main = [](void* worker) -> void* {
    pthread_setname_np(pthread_self(), "canela");
    thread_pool.serve(static_cast<Worker*>(worker) - thread_pool.workers_.data());
  };
  // The host's threads take its signals, except those that a fault raises.
  sigset_t blocked;
  sigset_t previous;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &previous);
  pthread_t thread;
  const bool started = pthread_create(&thread, nullptr, main, &workers_[index]) == 0;
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (started) pthread_detach(thread);
  return started;
}

}  // namespace

void parallel_for(std::int64_t count, int max_workers, Task task, void* context) {
  if (count > 1 && max_workers > 1) {
    const int workers = std::min<std::int64_t>(count, std::min(max_workers, num_threads()));
    if (workers > 1 &&
        thread_pool.try_run({task, context, count, 1, FloatMode::current()}, workers))
      return;
  }
  for (std::int64_t index = 0; index < count; ++index) task(context, index, 0);
}

void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& function) {
  std::vector<std::exception_ptr> errors(count);
  TaskGate gate;
  const auto attempt = [&](std::int64_t i, int /*worker*/) {
    if (!gate.is_open()) return;
    const Interruptible not_within_a_task([] {});
    try {
      function(i);
    } catch (...) {
      errors[i] = std::current_exception();
    }
  };
  parallel_for(static_cast<std::int64_t>(count), num_threads(), attempt);
  gate.rethrow();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace canela::runtime
