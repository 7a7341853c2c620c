#include "driver/dispatch/likely_sizes.h"

#include <fmt/format.h>

#include <algorithm>

#include "driver/dispatch/dynamic_axes.h"
#include "ir/error.h"

namespace canela::driver {

void bind_symbols(const ir::Shape& shape, const std::vector<std::int64_t>& sizes,
                  ir::Bindings& bindings) {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].as_constant()) bindings.emplace(shape[axis].str(), sizes[axis]);
  }
}

ir::Bindings likely_sizes(const ir::Graph& program, const CompileOptions& options) {
  const auto& inputs = program.signature().inputs;
  ir::Bindings sizes;
  for (const auto& [name, shape] : options.shapes) {
    const auto input = std::ranges::find(inputs, name, &ir::Signature::Input::name);
    if (input == inputs.end()) {
      std::vector<std::string> names;
      names.reserve(inputs.size());
      for (const auto& other : inputs) names.push_back("'" + other.name + "'");
      fail("shapes: no input is named '{}'; the inputs are {}", name, fmt::join(names, ", "));
    }
    if (!admits(input->type.shape, shape)) {
      fail("shapes: input '{}' is {}, got [{}]", name, input->type.str(), fmt::join(shape, ", "));
    }
    bind_symbols(input->type.shape, shape, sizes);
  }
  return sizes;
}

}  // namespace canela::driver
