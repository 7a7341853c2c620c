#pragma once

#include <memory>
#include <span>
#include <vector>

#include "driver/pipeline.h"
#include "runtime/plan.h"

namespace canela::driver {

/// A variant made ready for inputs of one set of sizes. Those whose elements give sizes must be
/// on the CPU when it is made.
class Call {
 public:
  Call(std::shared_ptr<const Variant> variant, std::span<const Tensor> inputs,
       ir::Bindings bindings);

  /// Whether these inputs give every symbol the same value, as far as the host can read them.
  bool fits(std::span<const Tensor> inputs) const;

  std::vector<Result> run(std::span<const Tensor> inputs, Stream stream, int max_threads,
                          bool check) const;
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs, Stream stream,
                int max_threads, bool check) const;

 private:
  struct Element {
    std::size_t input;
    std::int64_t position;
    ir::Scalar value;
  };
  runtime::RunOptions options(Stream stream, int max_threads, bool check) const;

  std::shared_ptr<const Variant> variant_;
  std::unique_ptr<const runtime::BoundPlan> plan_;
  std::vector<std::pair<DType, std::vector<std::int64_t>>> types_;
  std::vector<Element> elements_;
  std::vector<std::optional<View>> views_;
};

}  // namespace canela::driver
