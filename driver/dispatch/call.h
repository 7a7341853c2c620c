#pragma once

#include <memory>
#include <span>
#include <vector>

#include "driver/debug/diagnostics.h"
#include "driver/dispatch/tape.h"
#include "driver/pipeline.h"
#include "runtime/lru_cache.h"
#include "runtime/plan.h"

namespace canela::driver {

/// Thrown by a call whose data gives sizes that fail a guard. Nothing has been written, so another
/// variant can start again.
struct LateGuardFailure : std::exception {
  explicit LateGuardFailure(std::vector<std::int64_t> observed) : observed(std::move(observed)) {}
  std::vector<std::int64_t> observed;
};

struct CallOptions {
  Stream stream;
  int max_threads;
  Watch watch;
  std::shared_ptr<Profile> profile;
};

runtime::RunOptions run_options(const CompiledPhase& phase, const runtime::BoundPlan& plan,
                                const CallOptions& options);

class BoundBackward;

/// A variant made ready for inputs of one set of sizes. Inputs whose elements give sizes must be on
/// the CPU when it is made.
class Call {
 public:
  Call(std::shared_ptr<const Variant> variant, std::span<const Tensor> inputs,
       ir::Bindings bindings);

  const std::shared_ptr<const Variant>& variant() const { return variant_; }
  /// Whether these inputs give every symbol the same value, as far as the host can read them.
  bool fits(std::span<const Tensor> inputs) const;

  /// There is a tape if the variant has a backward pass.
  Recorded run(std::span<const Tensor> inputs, const CallOptions& options) const;
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                const CallOptions& options) const;

 private:
  struct Element {
    std::size_t input;
    std::int64_t position;
    ir::Scalar value;
  };
  using Observed = std::vector<std::int64_t>;
  struct BoundPhase {
    std::unique_ptr<const runtime::BoundPlan> plan;
    /// Set only for the last phase.
    std::shared_ptr<const BoundBackward> backward = nullptr;
    /// The sizes that earlier phases gave.
    Observed observed = {};
  };

  BoundPhase bind(std::size_t phase, ir::Bindings bindings) const;
  std::shared_ptr<const BoundPhase> bind_next(std::size_t phase, const BoundPhase& before,
                                              const Observed& observed) const;
  /// Runs all phases but the last, and then gives that one and its inputs to `finish`.
  template <class Finish>
  auto run_phases(std::span<const Tensor> inputs, const CallOptions& options, Finish finish) const;

  std::shared_ptr<const Variant> variant_;
  BoundPhase first_;
  std::vector<std::pair<DType, std::vector<std::int64_t>>> types_;
  std::vector<Element> elements_;
  mutable runtime::LruCache<const BoundPhase> later_;
};

}  // namespace canela::driver
