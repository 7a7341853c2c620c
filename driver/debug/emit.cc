// What the compiler makes of a program, as text. Nothing is loaded, so any device can be named.
#include <fmt/format.h>

#include <algorithm>

#include "driver/debug/dry_backend.h"
#include "driver/debug/explain.h"
#include "driver/dispatch/runner.h"
#include "driver/model/model.h"
#include "ir/error.h"
#include "ir/text/text.h"

namespace canela::driver {
namespace {

std::unique_ptr<Runner> dry_run(const Model& model, const std::shared_ptr<const Backend>& backend) {
  auto runner = make_runner(Access::graph(model.program), model.settings, backend);
  if (runner->first_variants().empty()) {
    fail("only a call can show what this program must be compiled for");
  }
  return runner;
}

std::unique_ptr<Runner> dry_run(const Model& model) {
  return dry_run(model, dry_backend(model.settings, [](Code& /*code*/) {}));
}

}  // namespace

std::string emit(const Program& program, std::string_view stage, const CompileOptions& options) {
  std::string text;
  const Model model{program, {options}};
  const auto backend = dry_backend(model.settings, [&](Code& code) {
    if (stage != "primitives" && stage != "kernels") text += code.listing(stage);
  });
  std::vector<std::string_view> stages = backend->stages();
  stages.insert(stages.begin(), {"ir", "primitives", "kernels"});
  if (std::ranges::count(stages, stage) == 0) {
    fail("stage: expected {} or {} for device '{}', got '{}'",
         fmt::join(stages.begin(), stages.end() - 1, ", "), stages.back(), options.device, stage);
  }
  if (stage == "ir") return program.to_text();

  for (const auto& variant : dry_run(model, backend)->first_variants()) {
    if (stage == "primitives") text += ir::to_text(*variant->primitives);
    for (const CompiledPhase& phase : variant->phases) {
      if (stage == "kernels") text += fusion::to_text(*phase.kernels);
    }
  }
  return text;
}

std::string explain(const Model& model) { return dry_run(model)->report().text; }

std::string to_dot(const Model& model) { return to_dot(dry_run(model)->first_variants()); }

}  // namespace canela::driver
