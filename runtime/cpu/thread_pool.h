#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>

#include "ir/interrupt.h"

namespace canela::runtime {

using Task = void (*)(void* context, std::int64_t index, int worker);

/// Runs `task` for each index in [0, count), on at most `max_workers` threads counting the caller,
/// and returns when all are done. `worker` is below `max_workers` and is never shared by two tasks
/// that run at once. A caller that finds the pool busy runs everything itself. Tasks must not
/// throw.
void parallel_for(std::int64_t count, int max_workers, Task task, void* context);

template <class Function>
void parallel_for(std::int64_t count, int max_workers, Function function) {
  const Task task = [](void* context, std::int64_t index, int worker) {
    (*static_cast<Function*>(context))(index, worker);
  };
  parallel_for(count, max_workers, task, &function);
}

/// Lets the caller of `parallel_for` be interrupted between its tasks.
class TaskGate {
 public:
  /// Whether to run the next task. Once the caller has been interrupted, no thread should.
  bool is_open() {
    if (is_closed_.load(std::memory_order_relaxed)) return false;
    try {
      check_interrupt();
      return true;
    } catch (...) {
      interruption_ = std::current_exception();
      is_closed_ = true;
      return false;
    }
  }

  void rethrow() const {
    if (interruption_) std::rethrow_exception(interruption_);
  }

 private:
  std::atomic<bool> is_closed_ = false;
  std::exception_ptr interruption_;  // The pool's own threads are never interrupted.
};

/// For long tasks that may throw, on the whole pool. Rethrows the first error once all are done.
/// It is interruptible between tasks, and not within one.
void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& function);

}  // namespace canela::runtime
