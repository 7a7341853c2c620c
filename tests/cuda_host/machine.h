// Between a kernel that is compiled for the host and the stand-in driver that runs it. It includes
// nothing, to keep those compilations short.
#pragma once

namespace cuda_host {

/// An argument or a shuffled value, in the low bytes.
using Word = unsigned long long;

struct Index {
  unsigned x = 0;
};

/// What the running thread sees. `line` tells one place in the source from another.
struct Machine {
  Index thread;
  Index block;
  Index block_size;
  Index grid_size;
  void (*barrier)(int line) = nullptr;
  /// The `value` that `lane` gives.
  Word (*shuffle)(unsigned mask, Word value, unsigned lane, int line) = nullptr;
  void (*declare_shared)(void* memory, unsigned long bytes) = nullptr;
};

struct Parameter {
  unsigned bytes;
  bool is_pointer;
};

/// A module exports one for each kernel, as `cuda_host_kernel_NAME`.
struct Kernel {
  void (*run)(const Machine* machine, const Word* arguments);
  unsigned max_threads;
  unsigned parameter_count;
  const Parameter* parameters;
};

}  // namespace cuda_host
