// Diverts the calls that Python makes into Paddle's C++, which are called leaves, to the capture
// of the calling thread. A thread without one pays a few loads for each call.
#pragma once

#include <nanobind/nanobind.h>

namespace canela::python {

/// Whether this thread's leaves are diverted now.
bool is_capturing();

void bind_interception(nanobind::module_& module);

}  // namespace canela::python
