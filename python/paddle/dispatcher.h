#pragma once

#include <nanobind/nanobind.h>

namespace canela::python {

/// Adds `Dispatcher`, the callable behind `to_static`, and `describe_call`.
///
/// A Dispatcher holds no policy. It gives each call to its subclass's `_miss`, which may tell it a
/// route. It then repeats that route for equal calls, without entering Python.
void bind_dispatcher(nanobind::module_& module);

}  // namespace canela::python
