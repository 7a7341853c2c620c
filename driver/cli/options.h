// What the subcommands have in common.
#pragma once

#include <CLI/App.hpp>
#include <string>
#include <vector>

#include "driver/model/model.h"

namespace canela::cli {

/// A model, and how to compile it.
struct ModelArguments {
  std::string path;
  std::vector<std::string> shapes;
  CompileOptions options;
  /// The inputs that `--shape` names, once the model is read.
  std::vector<std::string> shaped = {};

  void add_to(CLI::App& command, const std::string& shape_help);
  /// Reads the model, with settings that show the progress of a long compilation.
  driver::Model read();
};

/// Writes to standard output, and throws if that fails.
void print(std::string_view text);

}  // namespace canela::cli
