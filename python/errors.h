#pragma once

#include <nanobind/nanobind.h>

#include <exception>

namespace canela::python {

/// Adds `Error` and `Unsupported`, and raises them for their C++ namesakes.
void bind_errors(nanobind::module_& module);

/// Makes any C++ exception the pending Python one.
void set_python_error(const std::exception_ptr& exception) noexcept;

}  // namespace canela::python
