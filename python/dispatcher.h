#pragma once

#include <nanobind/nanobind.h>

namespace canela::python {

/// Adds `Dispatcher`, the callable behind `to_static`, and `assemble`.
///
/// A Dispatcher holds no policy. It remembers the route that its subclass's `_miss` took for a
/// call, and repeats it for equal calls without entering Python.
void bind_dispatcher(nanobind::module_& module);

}  // namespace canela::python
