#pragma once

#include <nanobind/nanobind.h>

namespace canela::python {

/// Adds `definition_of`, `infer`, `compile_ops` and `tensor_of`, through which the plugin turns the
/// calls that it has recorded into programs. `driver/api/op_list.h` describes their arguments.
void bind_op_lists(nanobind::module_& module);

}  // namespace canela::python
