#include "fusion/kernel/accesses.h"

#include <algorithm>

#include "fusion/kernel/indices.h"

namespace canela::fusion {

std::vector<Dim> indices_of(const Nest& nest, const Stage& stage) {
  return joined(nest.tile, stage.loops);
}

Dim main_address(const std::vector<Dim>& addresses, const std::vector<Dim>& indices) {
  const auto widest = std::ranges::max_element(addresses, {}, [&](const Dim& address) {
    return std::ranges::count_if(indices, [&](const Dim& i) { return contains(address, i); });
  });
  return widest == addresses.end() ? Dim() : *widest;
}

std::optional<Dim> index_moving(const Dim& address, const std::vector<Dim>& indices,
                                std::int64_t stride) {
  const auto index = std::ranges::find_if(
      indices, [&](const Dim& candidate) { return constant_stride(address, candidate) == stride; });
  return index == indices.end() ? std::nullopt : std::optional(*index);
}

std::optional<Dim> contiguous_index(const Nest& nest, const Stage& stage) {
  const std::vector<Dim> indices = indices_of(nest, stage);
  std::vector<Dim> addresses;
  for (const Store& store : stage.stores) {
    if (!store.combine) addresses.push_back(store.address);
  }
  for (const Expr* load : stage.loads()) addresses.push_back(load->dim);
  return index_moving(main_address(addresses, indices), indices, 1);
}

}  // namespace canela::fusion
