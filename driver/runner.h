#pragma once

#include <memory>
#include <span>
#include <vector>

#include "driver/backend.h"
#include "driver/compiled.h"

namespace canela::driver {

/// What stands behind a Compiled.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual std::vector<Result> run(std::span<const Tensor> inputs, Stream stream) = 0;
  virtual void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                        Stream stream) = 0;
  virtual Report report() const = 0;
};

}  // namespace canela::driver
