#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "driver/backend.h"

namespace canela::driver {

struct Variant;

/// Runs the calls of a Compiled, and compiles the code that they need.
class Runner {
 public:
  virtual ~Runner() = default;
  /// Compiles what can be compiled without a call. `likely` has sizes for some inputs' symbols.
  virtual void compile_ahead(const ir::Bindings& likely) = 0;
  virtual std::vector<Tensor> run(std::span<const Tensor> inputs, Stream stream) = 0;
  virtual void run_into(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                        Stream stream) = 0;
  virtual Report report() const = 0;
  /// Unset until the code that gives the outputs is compiled.
  virtual std::optional<std::vector<ir::Type>> output_types() const = 0;
  /// The first variant of each subprogram, or of the whole program.
  virtual std::vector<std::shared_ptr<const Variant>> first_variants() const = 0;
};

std::unique_ptr<Runner> make_runner(const std::shared_ptr<const ir::Graph>& program,
                                    const Settings& settings,
                                    const std::shared_ptr<const Backend>& backend);

}  // namespace canela::driver
