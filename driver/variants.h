#pragma once

#include <atomic>
#include <mutex>

#include "driver/call.h"
#include "driver/host_inputs.h"
#include "driver/runner.h"

namespace canela::driver {

/// Throws for a program with no control flow that no call can make right.
void require_valid(const ir::Graph& program);

/// A program with no control flow. It finds, or compiles, the variant that serves a call.
class Variants final : public Runner {
 public:
  Variants(std::shared_ptr<const ir::Graph> program, Settings settings,
           std::shared_ptr<const Backend> backend);

  std::vector<Result> run(std::span<const Tensor> inputs, Stream stream) override;
  void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                Stream stream) override;
  Report report() const override;

  /// As `run`, and tells which variant served.
  std::pair<std::vector<Result>, std::shared_ptr<const Variant>> run_and_tell(
      std::span<const Tensor> inputs, Stream stream);

 private:
  using List = std::vector<std::shared_ptr<const Variant>>;
  /// What the failed attempts at a call have shown.
  struct Attempts {
    List failed;
    std::vector<std::int64_t> observed;
  };

  template <class Run>
  auto serve(std::span<const Tensor> inputs, Stream stream, Run run);
  std::shared_ptr<const Call> call_for(std::span<const Tensor> given, Stream stream,
                                       const Attempts& attempts);
  std::shared_ptr<const Call> recent_call(std::span<const Tensor> inputs, const List& failed);
  std::shared_ptr<const Call> bind(HostInputs& inputs, const List& failed) const;
  bool needs_call() const;
  void compile(ir::Assumptions assumptions);
  List variants() const;

  const std::shared_ptr<const ir::Graph> program_;
  const Settings settings_;
  const std::shared_ptr<const Backend> backend_;
  const Device device_;
  const bool checks_;
  /// Whether some variant takes sizes from inputs that may be on a GPU.
  std::atomic<bool> reads_device_ = false;

  std::mutex compiling_;
  mutable std::mutex mutex_;  // Guards what follows, and is only ever held briefly.
  List variants_;
  std::vector<std::shared_ptr<const Call>> calls_;  // Most recently used first.
  Report report_;
};

}  // namespace canela::driver
