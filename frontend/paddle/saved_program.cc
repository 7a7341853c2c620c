#include "frontend/paddle/saved_program.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

namespace canela::frontend {

bool TensorType::admits(const TensorType& given) const {
  const auto fits = [](std::int64_t size, std::int64_t got) { return size == -1 || size == got; };
  return dtype == given.dtype && std::ranges::equal(sizes, given.sizes, fits);
}

std::string TensorType::str() const {
  return fmt::format("{}[{}]", name_of(dtype), fmt::join(sizes, ", "));
}

std::string valid_text(std::string_view bytes) {
  using nlohmann::json;
  return json::parse(json(bytes).dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace canela::frontend
