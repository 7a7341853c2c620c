#pragma once

#include <memory>
#include <span>
#include <vector>

#include "driver/pipeline.h"
#include "runtime/bound_plan.h"

namespace canela::driver {

/// A variant made ready for inputs of one set of sizes.
class Call {
 public:
  Call(std::shared_ptr<const Variant> variant, std::span<const Tensor> inputs,
       ir::Bindings bindings);

  /// Whether these inputs give every symbol the same value.
  bool fits(std::span<const Tensor> inputs) const;

  std::vector<Result> run(std::span<const Tensor> inputs, int max_threads, bool check) const;
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs, int max_threads,
                bool check) const;

 private:
  struct Element {
    std::size_t input;
    std::int64_t position;
    ir::Scalar value;
  };
  runtime::BoundPlan::Observer observer(bool check) const;

  std::shared_ptr<const Variant> variant_;
  runtime::BoundPlan plan_;
  std::vector<std::pair<DType, std::vector<std::int64_t>>> types_;
  std::vector<Element> elements_;
  std::vector<std::optional<View>> views_;
};

}  // namespace canela::driver
