#pragma once

#include <nanobind/nanobind.h>

#include <exception>

namespace canela::python {

/// Adds `Error` and `Unsupported`, and raises them for their C++ namesakes.
void bind_errors(nanobind::module_& module);

/// Whether it is a `canela.Error`.
bool is_canelas(const nanobind::python_error& error);

/// Makes any C++ exception the pending Python one.
void set_python_error(const std::exception_ptr& exception) noexcept;

}  // namespace canela::python
