#pragma once

#include <string>
#include <unordered_map>
#include <vector>

namespace canela::driver {

/// What each kernel has cost, over the calls of one thread.
class Profile {
 public:
  struct Kernel {
    std::string ops;
    double seconds = 0;
    /// Each buffer that the kernel reads or writes counts once.
    double bytes = 0;
    /// A function such as `exp` counts as one.
    double flops = 0;
  };

  /// The kernels in the order that they first ran in.
  const std::vector<Kernel>& kernels() const { return kernels_; }

  Kernel& entry_for(const void* kernel) {
    const auto [position, is_new] = positions_.emplace(kernel, kernels_.size());
    if (is_new) kernels_.emplace_back();
    return kernels_[position->second];
  }

 private:
  std::vector<Kernel> kernels_;
  std::unordered_map<const void*, std::size_t> positions_;
};

}  // namespace canela::driver
