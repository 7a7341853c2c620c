// Finds, or compiles, the variant that serves a call.
#include "driver/compiled.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <mutex>

#include "decomp/decompose.h"
#include "driver/call.h"
#include "driver/diagnostics.h"
#include "driver/explain.h"
#include "driver/host_inputs.h"
#include "ir/error.h"

namespace canela::driver {
namespace {

// Later compilations serve every case of each broadcast at once.
constexpr int kMaxSpecializations = 8;
// Only guards on values, such as an axis read from an input, can ask for more.
constexpr std::size_t kMaxVariants = 64;
constexpr std::size_t kMaxCalls = 64;

}  // namespace

class Compiled::State {
 public:
  State(std::shared_ptr<const ir::Graph> program, Settings settings)
      : program_(std::move(program)),
        settings_(std::move(settings)),
        backend_(Backend::of(settings_.options)) {
    backend_->require_runnable();
    if (!needs_call()) compile({});
  }

  std::shared_ptr<const Call> call_for(std::span<const Tensor> given, Stream stream) {
    check_devices(*program_, given, device_);
    HostInputs inputs(given, stream);
    if (reads_device_) {
      for (const auto& variant : variants()) inputs.for_signature(variant->signature());
    }
    if (auto call = recent_call(inputs.get())) return call;
    auto call = bind(inputs);
    if (!call) {
      const std::scoped_lock one_at_a_time(compiling_);
      call = bind(inputs);
      if (!call) {
        const std::span<const Tensor> example = inputs.for_example();
        compile({.example = std::vector(example.begin(), example.end()),
                 .general_broadcasts = report().compilations >= kMaxSpecializations});
        call = bind(inputs);
      }
      if (!call) internal_error("a call fails the guards that were made for it");
    }
    const std::scoped_lock lock(mutex_);
    if (calls_.size() == kMaxCalls) calls_.pop_back();
    calls_.insert(calls_.begin(), call);
    return call;
  }

  Report report() const {
    const std::scoped_lock lock(mutex_);
    return report_;
  }

  Device device() const { return device_; }
  int max_threads() const { return settings_.options.max_threads; }
  bool checks() const { return checks_; }

 private:
  // Throws for a program that no call can make right.
  bool needs_call() const {
    try {
      decomp::decompose(*program_, {.general_broadcasts = true});
    } catch (const ir::NeedsExample&) {
      return true;
    }
    if (settings_.wait_for_call) return true;
    try {
      decomp::decompose(*program_, {});
      return false;
    } catch (const Error&) {
      return true;  // Not all the sizes that are broadcast together can be equal.
    }
  }

  void compile(ir::Assumptions assumptions) {
    const auto start = std::chrono::steady_clock::now();
    const auto variants =
        compile_variants(*program_, *backend_, settings_.allow_views, std::move(assumptions));
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    std::string text = explain(*variants.front());
    log_info(fmt::format("compiled in {:.1f} ms\n{}", time.count(), text));

    if (device_ != Device::cpu() && !variants.front()->signature().elements.empty()) {
      reads_device_ = true;
    }
    const std::scoped_lock lock(mutex_);
    variants_.insert(variants_.end(), variants.begin(), variants.end());
    while (variants_.size() > kMaxVariants) variants_.erase(variants_.begin());
    report_ = {static_cast<int>(variants.front()->kernels->kernels.size()), std::move(text),
               report_.compilations + 1, report_.compile_ms + time.count()};
  }

  std::shared_ptr<const Call> recent_call(std::span<const Tensor> inputs) {
    const std::scoped_lock lock(mutex_);
    const auto found =
        std::ranges::find_if(calls_, [&](const auto& call) { return call->fits(inputs); });
    if (found == calls_.end()) return nullptr;
    std::rotate(calls_.begin(), found, found + 1);
    return calls_.front();
  }

  std::vector<std::shared_ptr<const Variant>> variants() const {
    const std::scoped_lock lock(mutex_);
    return variants_;
  }

  std::shared_ptr<const Call> bind(HostInputs& inputs) const {
    for (const auto& variant : variants()) {
      const ir::Signature& signature = variant->signature();
      if (auto bindings = signature.bind(inputs.for_signature(signature))) {
        return std::make_shared<Call>(variant, inputs.get(), *std::move(bindings));
      }
    }
    // Rejects the call before anything is compiled.
    program_->signature().bind_inputs(inputs.for_signature(program_->signature()));
    return nullptr;
  }

  const std::shared_ptr<const ir::Graph> program_;
  const Settings settings_;
  const std::unique_ptr<const Backend> backend_;
  const Device device_ = backend_->device();
  const bool checks_ = checks_kernels();
  /// Whether some variant takes sizes from inputs that may be on a GPU.
  std::atomic<bool> reads_device_ = false;

  std::mutex compiling_;
  mutable std::mutex mutex_;  // Guards what follows, and is only ever held briefly.
  std::vector<std::shared_ptr<const Variant>> variants_;
  std::vector<std::shared_ptr<const Call>> calls_;  // Most recently used first.
  Report report_;
};

Compiled::Compiled(std::shared_ptr<const ir::Graph> program, Settings settings)
    : state_(std::make_unique<State>(std::move(program), std::move(settings))) {}

Compiled::~Compiled() = default;

std::vector<Result> Compiled::run(std::span<const Tensor> inputs, Stream stream) {
  return state_->call_for(inputs, stream)
      ->run(inputs, stream, state_->max_threads(), state_->checks());
}

void Compiled::run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                        Stream stream) {
  state_->call_for(inputs, stream)
      ->run_into(inputs, outputs, stream, state_->max_threads(), state_->checks());
}

Device Compiled::device() const { return state_->device(); }

Report Compiled::report() const { return state_->report(); }

}  // namespace canela::driver
