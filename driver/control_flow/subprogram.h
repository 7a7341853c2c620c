#pragma once

#include "driver/dispatch/dynamic_axes.h"
#include "driver/dispatch/variants.h"
#include "ir/interrupt.h"

namespace canela::driver {

/// A tensor between two subprograms.
struct FlowTensor {
  Tensor tensor;
  /// The axes whose size is the same in every call, as far as its producer knows.
  StaticAxes static_axes;
};

FlowTensor flow_tensor_of(Tensor tensor, const ir::Shape& shape);
/// A tensor with no data, and the sizes that `shapes` thinks likely.
FlowTensor likely_flow_tensor(const ir::Type& type, const ir::ShapeEnv& shapes);

/// Straight-line code between control flow, compiled as a program of its own.
///
/// A branch or a loop may give its inputs any type, so it takes those that were inferred or that it
/// first meets. A static size that turns out to change becomes dynamic, for one more compilation.
class Subprogram {
 public:
  struct Outline {
    ir::Values inputs;
    /// Producers first.
    std::vector<const ir::Node*> nodes;
    ir::Values outputs;
    /// These name inputs of the whole program.
    std::vector<ir::Write> writes = {};
  };

  Subprogram(Outline outline, Settings settings, std::shared_ptr<const Backend> backend)
      : outline_(std::move(outline)),
        settings_(std::move(settings)),
        backend_(std::move(backend)) {}

  /// The outputs, without data, for inputs of these types. Unset if only a call can tell.
  std::optional<std::vector<FlowTensor>> infer_types(std::span<const FlowTensor* const> inputs,
                                                     bool compiles);
  std::vector<FlowTensor> run(std::span<const FlowTensor* const> inputs, Stream stream);
  void run_into(std::span<const FlowTensor* const> inputs, std::span<const Tensor> outputs,
                Stream stream);
  /// The report lists the kernels for the input types that came last.
  Report report() const;
  /// The variants for the input types that came last. Null before there are any.
  std::shared_ptr<const Variants> latest() const;

 private:
  struct Typed {
    std::shared_ptr<const ir::Graph> graph;
    std::shared_ptr<Variants> variants;
  };

  std::shared_ptr<Variants> variants_for(std::span<const FlowTensor* const> inputs);
  std::shared_ptr<ir::Graph> graph_for(std::span<const FlowTensor* const> inputs,
                                       const ir::Graph* narrower) const;

  const Outline outline_;
  const Settings settings_;
  const std::shared_ptr<const Backend> backend_;
  InterruptibleMutex typing_;
  // Only changing dtypes and ranks can fill this cache.
  runtime::LruCache<const Typed> typed_{64};
};

}  // namespace canela::driver
