// Control flow and arrays, which run on the host between compiled straight-line subprograms.
#pragma once

#include "driver/dispatch/runner.h"

namespace canela::driver {

bool has_flow(const ir::Graph& program);

std::unique_ptr<Runner> flow_runner(std::shared_ptr<const ir::Graph> program,
                                    const Settings& settings,
                                    const std::shared_ptr<const Backend>& backend);

}  // namespace canela::driver
