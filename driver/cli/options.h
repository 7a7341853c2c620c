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
  /// A compilation of it shows its progress, once it has taken a while.
  driver::Model read();
};

/// To standard output.
void print(std::string_view text);

}  // namespace canela::cli
