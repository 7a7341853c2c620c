#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <span>

namespace canela::python {

namespace nb = nanobind;

/// Builds a nested result. A recipe is a tensor's position, `(constant,)` or `(maker, recipes)`.
inline nb::object assemble(nb::handle recipe, std::span<const nb::object> tensors) {
  if (PyLong_Check(recipe.ptr())) return tensors[nb::cast<std::size_t>(recipe)];
  const auto parts = nb::cast<nb::tuple>(recipe);
  if (parts.size() == 1) return parts[0];
  nb::list items;
  for (const nb::handle child : nb::cast<nb::tuple>(parts[1])) {
    items.append(assemble(child, tensors));
  }
  return parts[0](items);
}

}  // namespace canela::python
