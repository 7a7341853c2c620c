#include "fusion/transforms/chain.h"

#include <algorithm>
#include <deque>

#include "fusion/kernel/indices.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::fusion {
namespace {

// Stores are given as loads of what they store.
std::vector<const Expr*> accesses_to(KernelProgram& program, std::span<const Nest> nests,
                                     BufferId id) {
  std::vector<const Expr*> found;
  for (const Nest& nest : nests) {
    for (const Stage& stage : nest.stages) {
      for (const Expr* load : stage.loads()) {
        if (load->id == id) found.push_back(load);
      }
      for (const Store& store : stage.stores) {
        if (store.buffer == id)
          found.push_back(program.exprs.load(id, program.buffers[id].dtype, store.address));
      }
    }
  }
  return found;
}

// The tile indices that are the first digits of the nest's address in a buffer.
std::deque<Dim> leading_indices(KernelProgram& program, const Nest& nest, BufferId id) {
  const std::vector<const Expr*> accesses = accesses_to(program, {&nest, 1}, id);
  std::deque<Dim> leading;
  std::vector<Dim> others = nest.tile;
  for (Dim span = program.buffers[id].size;;) {
    const auto next = std::ranges::find_if(others, [&](const Dim& index) {
      return fixed_stride(accesses.front()->dim, index).value_or(0) * extent_of(index) == span;
    });
    if (next == others.end()) return leading;
    span = fixed_stride(accesses.front()->dim, *next).value_or(0);
    leading.push_back(*next);
    others.erase(next);
  }
}

// Makes the first of `indices` two, of which the outer has this extent.
bool split_first(KernelProgram& program, std::span<Nest> nests, std::deque<Dim>& indices,
                 const Dim& outer) {
  const auto inner = divide_exactly(extent_of(indices.front()), outer);
  if (!inner || !provably_nonnegative(*inner)) return false;
  const std::vector<Dim> parts{program.new_index(outer), program.new_index(*inner)};
  for (Nest& nest : nests)
    replace_index(program, nest, indices.front(), dense_address(parts), parts);
  indices.front() = parts[1];
  indices.push_front(parts[0]);
  return true;
}

// Whether every access to a link stays within the part that the axes select.
bool keeps_to_axes(KernelProgram& program, IntegerSets& sets, const Chain& chain) {
  return std::ranges::all_of(chain.links(), [&](BufferId id) {
    const auto part = divide_exactly(program.buffers[id].size, trip_count(chain.axes));
    return part && std::ranges::all_of(accesses_to(program, chain.nests, id), [&](auto* access) {
             const Dim rest = access->dim - dense_address(chain.axes) * *part;
             const auto is_in_rest = [&](const Dim& axis) { return contains(rest, axis); };
             return !access->is_indirect_load() && std::ranges::none_of(chain.axes, is_in_rest) &&
                    sets.within(rest, *part, implied_by(access->guard()));
           });
  });
}

}  // namespace

std::vector<BufferId> Chain::links() const {
  std::vector<BufferId> found;
  std::unordered_set<BufferId> stored;
  for (const Nest& nest : nests) {
    std::ranges::copy_if(nest.buffers(), std::back_inserter(found),
                         [&](BufferId id) { return stored.erase(id) > 0; });
    std::ranges::copy(nest.stored(), std::inserter(stored, stored.end()));
  }
  return found;
}

std::optional<Chain> extended(KernelProgram& program, IntegerSets& sets, Chain chain, Nest next,
                              BufferId link, const std::function<bool(const Chain&)>& is_useful) {
  std::deque<Dim> ours(chain.axes.begin(), chain.axes.end());
  if (chain.nests.size() == 1) ours = leading_indices(program, chain.nests.front(), link);
  std::deque<Dim> theirs = leading_indices(program, next, link);
  for (chain.axes.clear(); !ours.empty() && !theirs.empty(); ours.pop_front(), theirs.pop_front()) {
    if (extent_of(ours.front()) != extent_of(theirs.front()) &&
        !split_first(program, {&next, 1}, theirs, extent_of(ours.front())) &&
        !split_first(program, chain.nests, ours, extent_of(theirs.front()))) {
      break;
    }
    const Dim axis = program.new_index(extent_of(ours.front()));
    for (Nest& nest : chain.nests) replace_index(program, nest, ours.front(), axis, {axis});
    replace_index(program, next, theirs.front(), axis, {axis});
    chain.axes.push_back(axis);
  }
  chain.nests.push_back(std::move(next));
  for (; !chain.axes.empty() && is_useful(chain); chain.axes.pop_back()) {
    if (keeps_to_axes(program, sets, chain)) return chain;
  }
  return std::nullopt;
}

void cut_into_bands(KernelProgram& program, Chain chain, BandShape shape,
                    const std::unordered_set<BufferId>& read_elsewhere, Kernel& kernel) {
  const std::vector<Dim> fixed(chain.axes.begin(),
                               chain.axes.begin() + static_cast<std::ptrdiff_t>(shape.level));
  const Dim& axis = chain.axes[shape.level];
  const Dim& extent = extent_of(axis);
  const Dim block = program.new_index(ceil_div(extent, shape.size));
  const Dim count = divide_exactly(extent, shape.size)
                        ? shape.size
                        : min(shape.size, extent - block * shape.size);
  const std::vector<Dim> offsets =
      count == 1 ? std::vector<Dim>() : std::vector{program.new_index(count)};

  kernel.bands = {joined(fixed, {block}), chain.links()};
  std::erase_if(kernel.bands.buffers, [&](BufferId id) {
    return program.buffers[id].kind != Buffer::Kind::temporary || read_elsewhere.contains(id);
  });
  for (const BufferId id : kernel.bands.buffers) {
    Buffer& buffer = program.buffers[id];
    buffer.kind = Buffer::Kind::scratch;
    buffer.size = divide_exactly(buffer.size, trip_count(fixed) * extent).value() * shape.size;
  }
  ir::Substitution within_band = at_zero(fixed);
  within_band[axis] = dense_address(offsets);
  for (Nest& nest : chain.nests) {
    for (const BufferId id : kernel.bands.buffers)
      move_accesses(program, nest, id, [&](const Dim& at) { return substitute(at, within_band); });
    replace_index(program, nest, axis, block * shape.size + dense_address(offsets), offsets);
    nest.tile = without(nest.tile, fixed);
    coalesce(program, nest);
  }
  kernel.nests = std::move(chain.nests);
}

}  // namespace canela::fusion
