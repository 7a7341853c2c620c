// Compares a compiled backward pass with the interpreter, on any device.
#pragma once

#include <memory>
#include <vector>

#include "driver/api/compiled.h"
#include "tests/fuzz/random_check.h"

namespace canela::fuzz {

/// A copy of the program in which these inputs pass through `variable` ops, and so get gradients.
std::shared_ptr<ir::Graph> with_variables(const ir::Graph& program,
                                          const std::vector<std::size_t>& inputs);

/// Differentiates for every floating-point input. Throws at the first gradient that differs by more
/// than `tolerance` times its largest element. Gives the number of compilations.
int check_gradients(const std::shared_ptr<const ir::Graph>& program,
                    const std::vector<std::vector<Tensor>>& calls, driver::Settings settings,
                    double tolerance,
                    const std::shared_ptr<const driver::Backend>& backend = nullptr);

/// The same for a random graph, unless rounding alone can be shown to decide its gradients.
Check gradient_check(const driver::Settings& settings,
                     const std::shared_ptr<const driver::Backend>& backend = nullptr);

}  // namespace canela::fuzz
