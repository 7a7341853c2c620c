#pragma once

#include "driver/dispatch/runner.h"

namespace canela::driver {

/// Takes inputs of other sizes than the program declares, wherever its ops do. Paddle Inference
/// checks none, and PaddleOCR relies on that. Such a size becomes dynamic, for one more
/// compilation.
std::unique_ptr<Runner> loose_runner(std::shared_ptr<const ir::Graph> program, Settings settings,
                                     std::shared_ptr<const Backend> backend);

}  // namespace canela::driver
