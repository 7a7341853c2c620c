#include "python/threads.h"

#include <pthread.h>
#include <unistd.h>

#include <memory>

// The Linux Standard Base has these, and glibc exports them without declaring them.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void _pthread_cleanup_push(_pthread_cleanup_buffer*, void (*)(void*), void*);
extern "C" void _pthread_cleanup_pop(_pthread_cleanup_buffer*, int);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

#include "runtime/cpu/float_mode.h"

namespace canela::python {
namespace {

namespace nb = nanobind;

bool is_main_thread() { return gettid() == getpid(); }

/// Before 3.14, an exiting interpreter calls `pthread_exit` in each thread that asks for the GIL.
/// That unwinds the stack: destructors touch objects without the GIL, and the first `noexcept` or
/// `catch (...)`, in Canela, nanobind or Paddle, aborts the process. So the thread has to stop
/// before any frame is unwound. glibc runs a cleanup handler once the unwinding has passed its
/// buffer, and takes a buffer that is not on the stack to be passed from the start.
class ExitHandler {
 public:
  ExitHandler() { _pthread_cleanup_push(buffer_.get(), run, nullptr); }
  ExitHandler(const ExitHandler&) = delete;
  ExitHandler& operator=(const ExitHandler&) = delete;
  ~ExitHandler() { _pthread_cleanup_pop(buffer_.get(), 0); }

 private:
  static void run(void* /*argument*/) {
    while (Py_IsInitialized() == 0 && !is_main_thread()) pause();
  }

  std::unique_ptr<_pthread_cleanup_buffer> buffer_ = std::make_unique<_pthread_cleanup_buffer>();
};

void run_signal_handlers() {
  // Python runs them in no other thread.
  if (!is_main_thread()) return;
  const nb::gil_scoped_acquire gil;
  // A saved model flushes subnormal numbers, which a handler's arithmetic must not.
  const runtime::FloatModeScope usual({});
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace

void park_at_exit() { thread_local const ExitHandler handler; }

Released::Released() : interruptible_(run_signal_handlers) { park_at_exit(); }

}  // namespace canela::python
