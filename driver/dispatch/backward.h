#pragma once

#include <memory>

#include "decomp/autodiff/differentiate.h"
#include "driver/dispatch/tape.h"
#include "driver/pipeline.h"
#include "ir/interrupt.h"
#include "passes/partition/split.h"
#include "runtime/lru_cache.h"

namespace canela::driver {

/// The backward pass of one variant. It is compiled when it first runs, separately for each set of
/// outputs that have cotangents and of variables whose gradients are wanted.
class Backward {
 public:
  using Mask = Tape::Mask;
  struct Code {
    /// For each output, whether its cotangent is read.
    Mask given;
    /// For each variable, whether there is a gradient.
    Mask wanted;
    CompiledPhase phase;
  };

  Backward(passes::Split split, decomp::Reach reach, std::shared_ptr<const Backend> backend)
      : split_(std::move(split)), reach_(std::move(reach)), backend_(std::move(backend)) {}

  Device device() const { return backend_->device(); }
  const passes::Split& split() const { return split_; }
  const decomp::Reach& reach() const { return reach_; }

  /// The code ignores cotangents that reach nothing `wanted`, and variables that none reaches.
  std::shared_ptr<const Code> code_for(Mask given, const Mask& wanted) const;
  /// For each input of the backward program, whether the cotangents of these outputs may need it.
  Mask inputs_read(const Mask& outputs) const;
  /// How many compiled versions of the pass are worth keeping.
  std::size_t max_cached() const;
  /// Adds the backward kernels to the report of the forward pass.
  void add_to(Report& report) const;

 private:
  Mask reached_from(const Mask& outputs) const;
  std::shared_ptr<ir::Graph> restricted(const Mask& given, const Mask& wanted) const;

  const passes::Split split_;
  const decomp::Reach reach_;
  const std::shared_ptr<const Backend> backend_;

  mutable InterruptibleMutex mutex_;
  mutable runtime::LruCache<const Code> codes_{max_cached()};
  /// The argument and the result of `inputs_read`.
  mutable runtime::LruCache<const std::pair<Mask, Mask>> inputs_read_{max_cached()};
  mutable double compile_ms_ = 0;
};

}  // namespace canela::driver
