#include "ir/interrupt.h"

#include <ctime>
#include <utility>

namespace canela {
namespace {

// Polls are this rare because one may wait milliseconds for a host's lock, such as Python's GIL.
constexpr std::chrono::milliseconds kPollInterval{100};

constinit thread_local Interruptible* innermost_interruptible = nullptr;

// Good to a few milliseconds, and several times cheaper than steady_clock.
std::chrono::nanoseconds coarse_time() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace

Interruptible::Interruptible(void (*poll)())
    : poll_(poll), outer_(std::exchange(innermost_interruptible, this)) {}

Interruptible::~Interruptible() { innermost_interruptible = outer_; }

void check_interrupt() {
  Interruptible* const scope = innermost_interruptible;
  if (scope == nullptr) return;
  std::chrono::nanoseconds now = coarse_time();
  if (now < scope->next_poll_) return;
  if (scope->next_poll_.count() != 0) {
    scope->poll_();
    now = coarse_time();
  }
  scope->next_poll_ = now + kPollInterval;
}

void InterruptibleMutex::lock() {
  if (mutex_.try_lock()) return;
  // The system clock, since ThreadSanitizer does not know the wait that uses the steady one.
  while (!mutex_.try_lock_until(std::chrono::system_clock::now() + kPollInterval / 4)) {
    check_interrupt();
  }
}

}  // namespace canela
