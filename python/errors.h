#pragma once

#include <nanobind/nanobind.h>

#include <exception>

namespace canela::python {

/// Adds `Error` and `Unsupported`, and raises them for their C++ namesakes.
void bind_errors(nanobind::module_& module);

/// Whether the error is a `canela.Error`.
bool is_canelas(const nanobind::python_error& error);

/// Takes over the new reference that a C API function returned, or throws the error that it set.
inline nanobind::object owned(PyObject* object) {
  if (object == nullptr) throw nanobind::python_error();
  return nanobind::steal(object);
}

/// Makes any C++ exception the pending Python one.
void set_python_error(const std::exception_ptr& exception) noexcept;

}  // namespace canela::python
