#pragma once

#include <CLI/App.hpp>

namespace canela::cli {

void add_run_command(CLI::App& app);

}  // namespace canela::cli
