#pragma once

#include "driver/dispatch/backward.h"
#include "driver/dispatch/call.h"

namespace canela::driver {

/// A backward pass made ready for the sizes of one forward call.
class BoundBackward : public std::enable_shared_from_this<BoundBackward> {
 public:
  BoundBackward(std::shared_ptr<const Backward> backward, ir::Bindings bindings);

  /// `outputs` are all those of the forward program.
  std::shared_ptr<const Tape> tape(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                                   const CallOptions& options) const;

 private:
  class CallTape;
  class Running;
  struct Ready {
    Tape::Mask given;
    Tape::Mask wanted;
    std::shared_ptr<const Backward::Code> code;
    std::unique_ptr<const runtime::BoundPlan> plan;
  };

  std::shared_ptr<const Ready> ready_for(const Tape::Mask& given, const Tape::Mask& wanted) const;

  const std::shared_ptr<const Backward> backward_;
  const ir::Bindings bindings_;
  std::vector<std::pair<DType, std::vector<std::int64_t>>> output_types_;
  mutable runtime::LruCache<const Ready> ready_{backward_->max_cached()};
};

}  // namespace canela::driver
