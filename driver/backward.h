#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "decomp/differentiate.h"
#include "driver/pipeline.h"
#include "ir/interrupt.h"
#include "passes/split.h"

namespace canela::driver {

/// The backward pass of one variant. It is compiled when it first runs, apart for each set of
/// outputs that have cotangents.
class Backward {
 public:
  struct Code {
    /// For each output, whether its cotangent is read.
    std::vector<bool> given;
    /// For each differentiated input, whether there is a gradient.
    std::vector<bool> wanted;
    CompiledPhase phase;
  };

  Backward(passes::Split split, decomp::Reach reach, std::shared_ptr<const Backend> backend);

  Device device() const { return backend_->device(); }
  const passes::Split& split() const { return split_; }
  const std::vector<bool>& differentiable_outputs() const { return differentiable_; }
  /// Those of the `saved_outputs` that are the program's own.
  const std::vector<std::size_t>& shared_outputs() const { return shared_outputs_; }

  /// Only differentiable outputs may be `given`.
  std::shared_ptr<const Code> code_for(const std::vector<bool>& given) const;
  /// Adds the kernels that were compiled last to the forward pass's.
  void add_to(Report& report) const;

 private:
  const passes::Split split_;
  const decomp::Reach reach_;
  const std::shared_ptr<const Backend> backend_;
  std::vector<bool> differentiable_;
  std::vector<std::size_t> shared_outputs_;

  mutable InterruptibleMutex mutex_;
  mutable std::vector<std::shared_ptr<const Code>> codes_;  // The newest is last.
  mutable double compile_ms_ = 0;
};

}  // namespace canela::driver
