// Lets a host stop a long compilation or call.
#pragma once

#include <chrono>
#include <mutex>

#include "canela/export.h"

namespace canela {

/// While an Interruptible exists, long work on its thread calls `poll` about ten times a second. An
/// exception from `poll` ends the work and reaches the work's caller. It must not be an Error,
/// since those are caught on the way. Nothing half-done is kept, and no input has been written.
/// `poll` may itself call into Canela.
class CANELA_API Interruptible {
 public:
  explicit Interruptible(void (*poll)());
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

 private:
  friend void check_interrupt();

  void (*poll_)();
  Interruptible* outer_;
  /// Zero until the first check.
  std::chrono::nanoseconds next_poll_{};
};

/// Marks a place where work may stop. It takes a few nanoseconds.
void check_interrupt();

/// A mutex that may be held across `check_interrupt`. Waiting for it is interruptible too, and it
/// is recursive since a poll may call the code that it interrupted.
class InterruptibleMutex {
 public:
  void lock();
  void unlock() { mutex_.unlock(); }

 private:
  std::recursive_timed_mutex mutex_;
};

}  // namespace canela
