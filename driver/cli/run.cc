#include "driver/cli/run.h"

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <chrono>

#include "canela/resources.h"
#include "driver/cli/inputs.h"
#include "driver/cli/npy.h"
#include "driver/cli/options.h"
#include "driver/debug/profile.h"
#include "ir/interpreter/scalar_eval.h"

namespace canela::cli {
namespace {

constexpr std::int64_t kShownElements = 6;
constexpr int kProfiledCalls = 11;
constexpr int kMaxRepeats = 100'000;

struct RunArguments {
  ModelArguments model;
  std::vector<std::string> files;
  std::string output;
  int repeats = 0;
  int threads = 0;
  bool profiles = false;
};

double milliseconds_of(const auto& function) {
  const auto start = std::chrono::steady_clock::now();
  function();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

std::string summary(const std::string& name, const Tensor& tensor) {
  std::vector<std::string> first;
  for (std::int64_t i = 0; i < std::min(tensor.numel(), kShownElements); ++i) {
    const ir::Scalar element = ir::load(tensor, i);
    const auto* real = std::get_if<double>(&element);
    first.push_back(real != nullptr ? fmt::format("{:.6g}", *real)
                                    : fmt::to_string(std::get<std::int64_t>(element)));
  }
  if (tensor.numel() > kShownElements) first.emplace_back("...");
  // A name must not steer the terminal.
  std::string shown = name;
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return fmt::format("{}: {}[{}] = {}\n", shown, name_of(tensor.dtype()),
                     fmt::join(tensor.shape(), ", "), fmt::join(first, ", "));
}

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// A call may compile again or take another branch, so the last one says which kernels there are.
std::string table_of(const std::vector<driver::Profile>& calls) {
  std::vector<driver::Profile::Kernel> kernels = calls.back().kernels();
  double total = 0;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    std::vector<double> times;
    for (const driver::Profile& call : calls) {
      if (call.kernels().size() == kernels.size()) times.push_back(call.kernels()[i].seconds);
    }
    total += kernels[i].seconds = median_of(times);
  }
  std::string text = "\nkernel         us  share     GB/s  GFLOP/s  ops\n";
  for (std::size_t i = 0; const auto& [ops, seconds, bytes, flops] : kernels) {
    text += fmt::format("{:6} {:10.1f} {:5.1f}% {:8.1f} {:8.1f}  {}\n", i++, seconds * 1e6,
                        100 * seconds / total, bytes / seconds / 1e9, flops / seconds / 1e9, ops);
  }
  return text;
}

void show(const std::vector<Tensor>& results, const std::vector<TensorInfo>& outputs,
          const std::filesystem::path& folder) {
  std::error_code ignored;  // Writing a file reports it.
  if (!folder.empty()) std::filesystem::create_directories(folder, ignored);
  for (std::size_t i = 0; i < results.size(); ++i) {
    const Tensor tensor = results[i].to(Device::cpu());
    print(summary(outputs[i].name, tensor));
    if (!folder.empty()) write_npy(folder / fmt::format("output{}.npy", i), tensor);
  }
}

void run_model(RunArguments& arguments) {
  if (arguments.threads > 0) set_num_threads(arguments.threads);
  driver::Model model = arguments.model.read();
  std::vector<Tensor> inputs = gather_inputs(model, arguments.files, arguments.model.shaped);
  if (arguments.profiles) model.settings.profile = std::make_shared<driver::Profile>();
  driver::Compiled compiled(Access::graph(model.program), model.settings);
  const Device device = compiled.device();
  for (Tensor& input : inputs) {
    if (device != Device::cpu()) input = input.to(device);
  }

  const std::vector<Tensor> results = compiled.run(inputs);
  show(results, compiled.outputs(), arguments.output);
  if (arguments.repeats == 0 && !arguments.profiles) return;

  std::vector<double> times(arguments.repeats == 0 ? kProfiledCalls : arguments.repeats);
  std::vector<driver::Profile> profiles;
  for (double& time : times) {
    if (arguments.profiles) *model.settings.profile = {};
    time = milliseconds_of([&] {
      compiled.run(inputs);
      driver::synchronize(device, {});
    });
    if (arguments.profiles) profiles.push_back(*model.settings.profile);
  }
  if (arguments.profiles) return print(table_of(profiles));
  print(fmt::format(
      "\ncompiled in {:.0f} ms\n{} calls: median {:.4g} ms, least {:.4g} ms, most {:.4g} ms\n",
      compiled.report().compile_ms, times.size(), median_of(times), std::ranges::min(times),
      std::ranges::max(times)));
}

}  // namespace

void add_run_command(CLI::App& app) {
  const auto arguments = std::make_shared<RunArguments>();
  CLI::App& run = *app.add_subcommand("run", "Run a model on .npy files or random inputs");
  arguments->model.add_to(run, "A random input of this shape");
  run.add_option("INPUTS", arguments->files, ".npy files in the inputs' order, or as NAME=FILE")
      ->type_name("");
  run.add_option("-o,--output", arguments->output, "Write output0.npy and so on to this folder")
      ->type_name("DIR");
  run.add_option("--repeat", arguments->repeats, "Time N more calls")
      ->type_name("N")
      ->check(CLI::Range(1, kMaxRepeats).description(""));
  run.add_flag("--profile", arguments->profiles, "Give each kernel's time, GB/s and GFLOP/s");
  run.add_option("--threads", arguments->threads, "(default: the CPUs that this process may use)")
      ->type_name("N")
      ->check(CLI::PositiveNumber.description(""));
  run.add_flag_callback(
      "--no-compile-in-run", [arguments] { arguments->model.options.compile_in_run = false; },
      "Compile everything first, and fail a call that would need more code");
  run.footer(
      "Examples:\n  canela run PP-OCRv5_mobile_det page.npy --output results\n"
      "  canela run PP-OCRv5_mobile_det --shape 1,3,960,960 --profile");
  run.callback([arguments] { run_model(*arguments); });
}

}  // namespace canela::cli
