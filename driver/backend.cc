#include "driver/backend.h"

#include <charconv>
#include <optional>

#include "driver/api/compiled.h"
#include "driver/cpu_backend.h"
#include "ir/error.h"

namespace canela::driver {
namespace {

std::optional<int> number_after(std::string_view prefix, std::string_view text) {
  if (!text.starts_with(prefix)) return std::nullopt;
  std::uint16_t number = 0;
  const auto [end, error] = std::from_chars(text.begin() + prefix.size(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional<int>(number) : std::nullopt;
}

}  // namespace

std::unique_ptr<Backend> Backend::of(const Settings& settings) {
  const CompileOptions& options = settings.options;
  if (options.max_threads < 0) {
    fail("max_threads: expected at least 0, got {}", options.max_threads);
  }
  if (!(options.tune_seconds > 0))
    fail("tune_seconds: expected more than 0, got {}", options.tune_seconds);
  if (options.device == "cpu") return cpu_backend(settings);
  if (options.tune) fail("tune: only the CPU's schedules can be tuned, got '{}'", options.device);
  const auto index = options.device == "cuda" ? 0 : number_after("cuda:", options.device);
  const auto architecture = number_after("cuda:sm_", options.device);
  if (!index && !architecture) {
    fail("device: expected 'cpu', 'cuda', or one like 'cuda:1' or 'cuda:sm_90', got '{}'",
         options.device);
  }
  if constexpr (CANELA_CUDA) {
    return index ? cuda_backend_for_device(settings, *index)
                 : cuda_backend_for_architecture(settings, *architecture);
  }
  runtime::fail_without_cuda();
}

void order_after(Device device, Stream waiting, Stream other) {
  runtime::runtime_of(device).order_after(waiting, other);
}

void synchronize(Device device, Stream stream) { runtime::runtime_of(device).synchronize(stream); }

}  // namespace canela::driver
