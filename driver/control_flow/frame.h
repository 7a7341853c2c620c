// Runs the statements of a program with control flow on the host.
#pragma once

#include <variant>

#include "driver/control_flow/plan.h"
#include "driver/control_flow/tensor_array.h"

namespace canela::driver {

/// The state of one call.
class FlowFrame {
 public:
  using SharedArray = std::shared_ptr<TensorArray>;
  using Content = std::variant<std::monostate, FlowTensor, SharedArray>;
  using Contents = std::vector<Content>;

  FlowFrame(std::size_t slots, Device device, Stream stream)
      : slots_(slots), device_(device), stream_(stream) {}

  /// Runs the first `statements` of the block.
  void run(const FlowBlock& block, Contents arguments, std::size_t statements);
  std::vector<FlowTensor> run_subprogram(const Statement& statement) const;

  std::vector<const FlowTensor*> items(const Slots& slots) const;

 private:
  static const FlowTensor& item_in(const Content& content);
  std::int64_t integer_in(const Content& content) const;
  bool holds(const Content& condition, const Statement& statement) const;
  void put(const Slots& slots, Contents contents);
  Contents get(const Slots& slots) const;

  Contents run_region(const FlowBlock& block, Contents arguments);
  Contents run_regions(const Statement& statement);
  SharedArray to_change(const Statement& statement) const;
  Contents run_on_array(const Statement& statement) const;
  Contents run_on(const TensorArray& array, const Statement& statement) const;

  Contents slots_;
  Device device_;
  Stream stream_;
};

}  // namespace canela::driver
