// Lists of loop indices.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "fusion/kernel/expr.h"

namespace canela::fusion {

inline bool includes(const std::vector<Dim>& indices, const Dim& index) {
  return std::ranges::find(indices, index) != indices.end();
}

inline std::size_t position_of(const std::vector<Dim>& indices, const Dim& index) {
  return std::ranges::find(indices, index) - indices.begin();
}

inline std::vector<Dim> joined(std::vector<Dim> indices, const std::vector<Dim>& more) {
  indices.insert(indices.end(), more.begin(), more.end());
  return indices;
}

inline std::vector<Dim> without(std::vector<Dim> indices, const std::vector<Dim>& dropped) {
  std::erase_if(indices, [&](const Dim& index) { return includes(dropped, index); });
  return indices;
}

/// An int64 index or small constant, as a Dim.
inline std::optional<Dim> as_dim(const Expr& expr) {
  if (expr.kind == Expr::Kind::index) return expr.dim;
  if (expr.kind != Expr::Kind::constant || expr.dtype != i64) return std::nullopt;
  const auto value = std::get<std::int64_t>(expr.value);
  return std::in_range<std::int32_t>(value) ? std::optional<Dim>(value) : std::nullopt;
}

/// Those that `value` depends on.
inline std::vector<Dim> used_by(const Expr* value, std::vector<Dim> indices) {
  std::erase_if(indices, [&](const Dim& index) { return !varies(*value, index); });
  return indices;
}

inline ir::Substitution at_zero(const std::vector<Dim>& indices) {
  ir::Substitution zeros;
  for (const Dim& index : indices) zeros[index] = 0;
  return zeros;
}

/// What the indices are at a row-major `position` among them.
inline ir::Substitution positions_at(const std::vector<Dim>& indices, Dim position) {
  ir::Substitution places;
  for (std::size_t i = indices.size(); i-- > 0;) {
    const Dim& extent = indices[i].as_atom()->operand;
    const Dim outer = i == 0 ? 0 : floor_div(position, extent);
    places[indices[i]] = position - outer * extent;
    position = outer;
  }
  return places;
}

}  // namespace canela::fusion
