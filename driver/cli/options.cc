#include "driver/cli/options.h"

#include <unistd.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <chrono>
#include <iostream>

#include "driver/cli/inputs.h"
#include "ir/error.h"

namespace canela::cli {
namespace {

// A terminal gets one line that is rewritten, and a log a line every few seconds.
auto progress_printer() {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  return [is_terminal, next = Clock::now() + (is_terminal ? 500ms : 3s)](std::size_t done,
                                                                         std::size_t all) mutable {
    if (is_terminal && done == all) std::cerr << "\r\x1b[K";
    if (Clock::now() < next || done == all) return;
    next = Clock::now() + (is_terminal ? 100ms : 3s);
    std::cerr << fmt::format("compiled {} of {} functions{}", done, all, is_terminal ? "\r" : "\n");
  };
}

}  // namespace

void ModelArguments::add_to(CLI::App& command, const std::string& shape_help) {
  command
      .add_option("MODEL", path,
                  "A saved Paddle model (its file, prefix or folder), text IR, or a compiled file")
      ->type_name("")
      ->required();
  command
      .add_option("--shape", shapes,
                  shape_help + ",\nsuch as x=1,3,640,640. With one input, the name may be left out")
      ->type_name("NAME=SIZES")
      ->allow_extra_args(false);
  command
      .add_option("--device", options.device,
                  "cpu (the default), cuda, cuda:N, or one like cuda:sm_90, which needs no GPU")
      ->type_name("DEVICE");
  command
      .add_option("--isa", options.cpu_isa,
                  "avx512, avx2 or sse2 (default: the widest that runs here)")
      ->type_name("ISA");
}

driver::Model ModelArguments::read() {
  driver::Model model = driver::read_model(path, options);
  for (const std::string& shape : shapes) {
    const std::size_t equals = shape.rfind('=');
    const std::vector<TensorInfo> inputs = driver::inputs_of(model.program, model.settings);
    if (equals == std::string::npos && inputs.size() != 1) {
      fail("--shape {}: the model has {} inputs, so write NAME={}", shape, inputs.size(), shape);
    }
    shaped.push_back(equals == std::string::npos ? inputs.front().name : shape.substr(0, equals));
    if (std::ranges::count(inputs, shaped.back(), &TensorInfo::name) == 0) {
      fail("--shape {}: no input is named '{}'", shape, shaped.back());
    }
    model.settings.options.shapes[shaped.back()] = sizes_in(shape.substr(equals + 1));
  }
  model.settings.code.on_compiled = progress_printer();
  return model;
}

void print(std::string_view text) {
  if (!(std::cout << text << std::flush)) {
    fail("cannot write the output: {}", std::generic_category().message(errno));
  }
}

}  // namespace canela::cli
