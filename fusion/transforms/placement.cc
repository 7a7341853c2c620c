#include "fusion/transforms/passes.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "fusion/kernel/accesses.h"
#include "fusion/kernel/contraction.h"
#include "fusion/kernel/indices.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::fusion {
namespace {

struct Access {
  BufferId buffer;
  Dim address;
};

bool has_affine_accesses(const Nest& nest, BufferId id) {
  return std::ranges::all_of(nest.stages, [&](const Stage& stage) {
    const auto is_affine = [&](const Dim& address) {
      return std::ranges::all_of(indices_of(nest, stage), [&](const Dim& index) {
        return fixed_stride(address, index).has_value();
      });
    };
    const auto is_affine_load = [&](const Expr* load) {
      return load->id != id || (!load->is_indirect_load() && is_affine(load->dim));
    };
    const auto is_affine_store = [&](const Store& store) {
      return store.buffer != id || is_affine(store.address);
    };
    return std::ranges::all_of(stage.loads(), is_affine_load) &&
           std::ranges::all_of(stage.stores, is_affine_store);
  });
}

class Placer {
 public:
  Placer(KernelProgram& program, double shortest_run)
      : program_(program), shortest_run_(shortest_run) {
    for (Kernel& kernel : program.kernels) {
      if (kernel.routine)
        fixed_.insert(kernel.routine->buffers.begin(), kernel.routine->buffers.end());
      for (std::vector<Nest>* step : {&kernel.prepare, &kernel.nests, &kernel.finish}) {
        for (Nest& nest : *step) {
          for (const BufferId id : nest.buffers()) users_[id].push_back({&kernel, &nest});
        }
      }
    }
  }

  // Last first, so that a concat has its own place before its parts get theirs.
  void run() {
    for (Kernel& kernel : std::views::reverse(program_.kernels)) {
      if (!kernel.is_chain()) drop_copies(kernel, kernel.nests);
      drop_copies(kernel, kernel.prepare);
    }
    for (Kernel& kernel : program_.kernels) {
      for (std::vector<Nest>* step : {&kernel.prepare, &kernel.nests})
        std::erase_if(*step, [](const Nest& nest) { return nest.stages.empty(); });
    }
    program_.drop_empty_kernels();
  }

 private:
  struct User {
    Kernel* kernel;
    Nest* nest;
  };

  void drop_copies(const Kernel& kernel, std::vector<Nest>& nests) {
    for (Nest& nest : nests) {
      if (nest.reduces()) continue;
      for (std::size_t stage = 0; stage < nest.stages.size(); ++stage) {
        for (std::size_t store = nest.stages[stage].stores.size(); store-- > 0;)
          drop_copy(kernel, nest, stage, store);
      }
      std::erase_if(nest.stages, [](const Stage& stage) { return stage.stores.empty(); });
    }
  }

  void drop_copy(const Kernel& kernel, Nest& nest, std::size_t stage, std::size_t position) {
    const Store store = nest.stages[stage].stores[position];
    const Expr& load = *store.value;
    if (!is_plain_load(load) || load.dtype != program_.buffers[store.buffer].dtype) return;
    const std::vector<Dim> indices = indices_of(nest, nest.stages[stage]);
    Nest rest = nest;
    std::vector<Store>& stores = rest.stages[stage].stores;
    stores.erase(stores.begin() + static_cast<std::ptrdiff_t>(position));
    const Access from{load.id, load.dim};
    const Access to{store.buffer, store.address};
    // The rest of the nest would still have the part's old addresses.
    const auto is_apart = [&](BufferId id) { return std::ranges::count(rest.buffers(), id) == 0; };
    for (const auto& [part, whole] : {std::pair(from, to), std::pair(to, from)}) {
      const auto place = place_of(part, whole, indices);
      if (!place || !is_apart(part.buffer) || !move(kernel, nest, part.buffer, *place)) continue;
      nest = std::move(rest);
      return;
    }
  }

  // Nothing unless the copy covers `part` once, and `whole` in long runs.
  std::optional<Buffer::Place> place_of(const Access& part, const Access& whole,
                                        std::vector<Dim> indices) const {
    const Buffer& own = program_.buffers[part.buffer];
    const Buffer& other = program_.buffers[whole.buffer];
    const auto moves = [&](const Dim& index) {
      return fixed_stride(whole.address, index).value_or(0) != 0;
    };
    if (own.kind != Buffer::Kind::temporary || !own.value || own.place ||
        fixed_.contains(part.buffer) || other.is_private() || other.is_compile_time() ||
        indices.empty() || !std::ranges::all_of(indices, moves)) {
      return std::nullopt;
    }
    std::ranges::sort(indices, std::greater{}, [&](const Dim& index) {
      return typical_size(coefficient(part.address, index).value_or(0));
    });
    const auto run = index_moving(whole.address, indices, 1);
    if (part.address != dense_address(indices) || own.size != trip_count(indices) || !run ||
        program_.estimate(extent_of(*run)) < shortest_run_ ||
        (*run != indices.back() && !may_be_transposed(part.buffer))) {
      return std::nullopt;
    }
    return Buffer::Place{whole.buffer, std::move(indices), whole.address};
  }

  // A contraction stores in any order at little cost, but other readers would want the old one.
  bool may_be_transposed(BufferId id) const {
    const std::vector<User>& users = users_.at(id);
    const Nest& writer = *users.front().nest;
    const auto has_no_other_order = [&](BufferId stored) {
      return stored == id || program_.buffers[stored].kind == Buffer::Kind::local;
    };
    return users.size() == 2 && writer.contracts() &&
           std::ranges::all_of(writer.stored(), has_no_other_order);
  }

  // Unless some nest but the `copy` would then have to divide to find its elements.
  bool move(const Kernel& kernel, const Nest& copy, BufferId id, const Buffer::Place& place) {
    std::vector<std::pair<User, Nest>> changed;
    for (const User& user : users_[id]) {
      if (user.nest == &copy) continue;
      Nest nest = *user.nest;
      move_accesses(program_, nest, id, [&](const Dim& address) {
        return substitute(place.address, positions_at(place.indices, address));
      });
      if (!has_affine_accesses(nest, id)) remove_divisions(program_, nest);
      if (!has_affine_accesses(nest, id)) return false;
      changed.emplace_back(user, std::move(nest));
    }
    for (auto& [user, nest] : changed) *user.nest = std::move(nest);
    if (!changed.empty()) changed.front().first.kernel->add_origins(kernel.origins);
    program_.buffers[id].place = place;
    fixed_.insert(place.whole);
    return true;
  }

  KernelProgram& program_;
  double shortest_run_;
  std::unordered_map<BufferId, std::vector<User>> users_;
  // A routine takes them dense, or others lie in them.
  std::set<BufferId> fixed_;
};

}  // namespace

void place_parts(KernelProgram& program, double shortest_run) {
  Placer(program, shortest_run).run();
}

}  // namespace canela::fusion
