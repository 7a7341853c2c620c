#include "fusion/kernel/kernel.h"

#include <algorithm>

#include "ir/shapes/estimate.h"

namespace canela::fusion {

std::vector<const Expr*> Store::factors() const {
  return contracts && value->is_apply(ir::OpKind::prim_mul) ? value->operands : std::vector{value};
}

bool Stage::reduces() const {
  return std::ranges::any_of(stores, [](const Store& store) { return store.combine.has_value(); });
}

std::vector<const Expr*> Stage::expressions() const {
  std::vector<const Expr*> roots;
  roots.reserve(stores.size());
  for (const Store& store : stores) roots.push_back(store.value);
  return post_order(roots);
}

std::vector<const Expr*> Stage::loads() const {
  std::vector<const Expr*> found = expressions();
  std::erase_if(found, [](const Expr* expr) { return expr->kind != Expr::Kind::load; });
  return found;
}

bool Nest::reduces() const { return std::ranges::any_of(stages, &Stage::reduces); }

bool Nest::contracts() const {
  return std::ranges::any_of(stages, [](const Stage& stage) {
    return std::ranges::any_of(stage.stores, &Store::contracts);
  });
}

bool Nest::has_loops() const {
  return std::ranges::any_of(stages, [](const Stage& stage) { return !stage.loops.empty(); });
}

bool Nest::can_fail() const {
  return std::ranges::any_of(stages, [](const Stage& stage) {
    return std::ranges::count(stage.expressions(), Expr::Kind::check, &Expr::kind) > 0;
  });
}

std::vector<BufferId> Nest::buffers() const {
  std::vector<BufferId> found;
  const auto add = [&](BufferId id) {
    if (std::ranges::find(found, id) == found.end()) found.push_back(id);
  };
  for (const Stage& stage : stages) {
    for (const Expr* load : stage.loads()) add(load->id);
    for (const Store& store : stage.stores) add(store.buffer);
  }
  return found;
}

std::vector<BufferId> Nest::stored() const {
  std::vector<BufferId> found;
  for (const Stage& stage : stages)
    std::ranges::transform(stage.stores, std::back_inserter(found), &Store::buffer);
  return found;
}

std::vector<BufferId> Kernel::buffers() const {
  if (routine) return routine->buffers;
  std::vector<BufferId> found;
  for (const std::vector<Nest>* step : steps()) {
    for (const Nest& nest : *step) std::ranges::copy(nest.buffers(), std::back_inserter(found));
  }
  return found;
}

void Kernel::add_origins(const std::vector<ir::Origin>& more) {
  origins.insert(origins.end(), more.begin(), more.end());
  std::ranges::sort(origins, {}, &ir::Origin::position);
  origins.erase(std::ranges::unique(origins, {}, &ir::Origin::position).begin(), origins.end());
}

std::vector<const std::vector<Nest>*> Kernel::steps() const {
  std::vector<const std::vector<Nest>*> found{&prepare, &nests, &finish};
  std::erase_if(found, [](const auto* step) { return step->empty(); });
  return found;
}

BufferId KernelProgram::add_buffer(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return buffers.size() - 1;
}

BufferId KernelProgram::memory_of(BufferId id) const {
  const auto& place = buffers[id].place;
  return place ? memory_of(place->whole) : id;
}

std::optional<std::size_t> KernelProgram::input_updated_by(BufferId id) const {
  const Buffer& buffer = buffers[id];
  const std::size_t outputs = graph->outputs().size();
  if (buffer.kind != Buffer::Kind::result || buffer.position < outputs) return std::nullopt;
  return graph->writes()[buffer.position - outputs].input;
}

void KernelProgram::drop_empty_kernels() {
  std::unordered_map<std::size_t, std::size_t> renumbered;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    auto& refusals = kernels[i].refusals;
    std::erase_if(refusals,
                  [&](const auto& refusal) { return !renumbered.contains(refusal.first); });
    for (auto& [kernel, reason] : refusals) kernel = renumbered[kernel];
    if (!kernels[i].is_empty()) renumbered.emplace(i, renumbered.size());
  }
  std::erase_if(kernels, [](const Kernel& kernel) { return kernel.is_empty(); });
}

double KernelProgram::estimate(const Dim& size) const {
  return std::max(ir::estimate(size, &graph->shapes(), sizes), 1.0);
}

double KernelProgram::estimate_trips(std::span<const Dim> indices) const {
  double trips = 1;
  for (const Dim& index : indices) trips *= estimate(extent_of(index));
  return trips;
}

Dim trip_count(std::span<const Dim> indices) {
  Dim count = 1;
  for (const Dim& index : indices) count = count * extent_of(index);
  return count;
}

Dim dense_address(std::span<const Dim> indices) {
  Dim address;
  for (const Dim& index : indices) address = address * extent_of(index) + index;
  return address;
}

double typical_size(const Dim& size) { return std::max(ir::estimate(size), 1.0); }

}  // namespace canela::fusion
