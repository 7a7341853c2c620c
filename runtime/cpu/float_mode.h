// The state of an x86 core that the runtime touches. Its only use of x86's intrinsics is here.
#pragma once

#include <pmmintrin.h>

namespace canela::runtime {

/// How a thread rounds. The thread pool hands the caller's mode on to its workers.
struct FloatMode {
  /// The default rounds to nearest, keeps subnormal numbers and traps on nothing.
  unsigned mxcsr = _MM_MASK_MASK;

  static FloatMode current() { return {_mm_getcsr()}; }
  FloatMode flushing_subnormals() const {
    return {mxcsr | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON};
  }
  void set() const {
    if (_mm_getcsr() != mxcsr) _mm_setcsr(mxcsr);
  }
};

class FloatModeScope {
 public:
  explicit FloatModeScope(FloatMode mode) { mode.set(); }
  FloatModeScope(const FloatModeScope&) = delete;
  FloatModeScope& operator=(const FloatModeScope&) = delete;
  ~FloatModeScope() { before_.set(); }

 private:
  FloatMode before_ = FloatMode::current();
};

/// Tells the core that this thread is spinning.
inline void relax() { _mm_pause(); }

}  // namespace canela::runtime
