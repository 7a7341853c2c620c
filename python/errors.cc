#include "python/errors.h"

#include <cstring>
#include <new>

#include "ir/error.h"

namespace canela::python {
namespace {

namespace nb = nanobind;

// These exception classes live as long as the interpreter.
PyObject* error_type = nullptr;
PyObject* unsupported_type = nullptr;

// A message may quote a user's file, which need not be UTF-8.
void raise(PyObject* type, const char* message, const int* position = nullptr) {
  const auto length = static_cast<Py_ssize_t>(std::strlen(message));
  const nb::object text = nb::steal(PyUnicode_DecodeUTF8(message, length, "backslashreplace"));
  const nb::object error = nb::handle(type)(text);
  if (position != nullptr) error.attr("position") = *position;
  PyErr_SetObject(type, error.ptr());
}

// Rethrows what is not Canela's.
void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Unsupported& error) {
    const int position = error.position();
    raise(unsupported_type, error.what(), &position);
  } catch (const Error& error) {
    raise(error_type, error.what());
  }
}

}  // namespace

void bind_errors(nb::module_& module) {
  error_type = PyErr_NewExceptionWithDoc("canela.Error", "Base of every error that Canela raises.",
                                         PyExc_Exception, nullptr);
  unsupported_type =
      PyErr_NewExceptionWithDoc("canela._core.Unsupported",
                                "Canela cannot compile the op at `position`.", error_type, nullptr);
  module.attr("Error") = nb::handle(error_type);
  module.attr("Unsupported") = nb::handle(unsupported_type);
  nb::register_exception_translator(translate);
}

bool is_canelas(const nb::python_error& error) { return error.matches(error_type); }

void set_python_error(const std::exception_ptr& exception) noexcept {
  try {
    translate(exception, nullptr);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(error_type, error.what());
  } catch (...) {
    PyErr_SetString(error_type, "internal error in Canela");
  }
}

}  // namespace canela::python
