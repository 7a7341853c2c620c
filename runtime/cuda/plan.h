#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/cuda/code.h"
#include "runtime/plan.h"

namespace canela::cuda {

/// Compiled code, before it is on a GPU.
struct Image {
  int architecture;
  /// The machine code for each of `Code::sources`.
  std::vector<std::string> cubins;
  std::vector<Step> setup;
  std::vector<Step> steps;
  std::vector<runtime::Failure> failures;
};

/// Loads the code, uploads the constants and runs the setup.
std::unique_ptr<runtime::Plan> load(runtime::Storage storage, const Image& image, int device);

/// As `load`, but touches no GPU until the plan is first bound.
std::unique_ptr<runtime::Plan> load_lazily(runtime::Storage storage, Image image, int device);

}  // namespace canela::cuda
