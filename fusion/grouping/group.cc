#include "fusion/grouping/group.h"

#include <algorithm>
#include <map>
#include <set>

#include "fusion/grouping/merge.h"
#include "ir/interrupt.h"

namespace canela::fusion {
namespace {

// Bounds the search for a sibling, to keep grouping linear in the size of the graph.
constexpr std::size_t kSiblingWindow = 8;
constexpr int kLevelsToConsumer = 2;

std::size_t indices_in(const Dim& address, const std::vector<Dim>& indices) {
  return std::ranges::count_if(indices, [&](const Dim& index) { return contains(address, index); });
}

// Whether the load visits a new element in every iteration, unlike a broadcast.
bool covers(const Expr& load, const Nest& nest, const Stage& stage) {
  return !load.is_indirect_load() && indices_in(load.dim, nest.tile) == nest.tile.size() &&
         indices_in(load.dim, stage.loops) == stage.loops.size();
}

// A contraction waits until its result is wanted. By then all else that the reader needs is
// computed, so the reader can join the contraction's kernel.
std::vector<const Producer*> with_contractions_late(const std::vector<Producer>& producers) {
  std::vector<const Producer*> order;
  std::map<BufferId, const Producer*> waiting;
  std::set<BufferId> ever_read;
  for (const Producer& producer : producers) {
    for (const BufferId read : producer.reads()) ever_read.insert(read);
  }
  for (const Producer& producer : producers) {
    for (const BufferId read : producer.reads()) {
      if (const auto wanted = waiting.extract(read)) order.push_back(wanted.mapped());
    }
    if (producer.contracts() && ever_read.contains(producer.buffer())) {
      waiting[producer.buffer()] = &producer;
    } else {
      order.push_back(&producer);
    }
  }
  return order;
}

// A number that follows from other numbers among the inputs, such as a step size, comes first. Then
// it cannot stand between two stages that could have shared a kernel.
std::vector<const Producer*> with_numbers_first(const KernelProgram& program,
                                                std::vector<const Producer*> order) {
  std::set<BufferId> early;
  const auto is_number = [&](BufferId id) { return program.buffers[id].size == 1; };
  const auto is_at_hand = [&](BufferId id) {
    const Buffer& buffer = program.buffers[id];
    return is_number(id) &&
           (buffer.kind == Buffer::Kind::input || buffer.is_compile_time() || early.contains(id));
  };
  for (const Producer* producer : order) {
    const auto reads = producer->reads();
    if (is_number(producer->buffer()) && !reads.empty() && std::ranges::all_of(reads, is_at_hand))
      early.insert(producer->buffer());
  }
  std::ranges::stable_partition(
      order, [&](const Producer* producer) { return early.contains(producer->buffer()); });
  return order;
}

class Grouper {
 public:
  Grouper(KernelProgram& program, IntegerSets& sets, const Policy& policy)
      : program_(program), sets_(sets), policy_(policy) {}

  std::vector<Kernel> run(const std::vector<Producer>& producers) {
    for (const Producer& producer : producers) {
      // The others take their operands from memory, wherever those are computed.
      if (!producer.is_one_nest()) continue;
      for (const BufferId read : producer.reads()) readers_[read].insert(producer.buffer());
    }
    for (const Producer* producer :
         with_numbers_first(program_, with_contractions_late(producers))) {
      check_interrupt();
      const std::size_t home = place(*producer);
      writer_[producer->buffer()] = home;
      kernels_[home].add_origins(producer->origins);
      if (!is_update(*producer)) continue;
      for (const BufferId read : producer->reads()) last_update_[read] = home;
    }
    return std::move(kernels_);
  }

 private:
  // The last kernel that it reads from saves the most traffic, then one that reads the same data.
  // Any earlier kernel would run too soon. A contraction has blocks of its own, so it joins none.
  std::size_t place(const Producer& producer) {
    refusals_.clear();
    if (!producer.is_one_nest() || producer.contracts()) return start_kernel(producer);
    std::optional<std::size_t> parent;
    for (const Expr* load : producer.stage().loads()) {
      const auto writer = writer_.find(load->id);
      if (writer != writer_.end()) parent = std::max(parent.value_or(0), writer->second);
    }
    if (parent && can_grow(*parent) &&
        join(*parent, producer, dependency(nest_of(*parent), producer)))
      return *parent;

    for (const std::size_t i : siblings(producer)) {
      if ((parent && i <= *parent) || !can_grow(i)) continue;
      auto anchor = shared_read(nest_of(i), producer);
      if (!anchor) anchor = shared_consumer(nest_of(i), producer);
      if (anchor && join(i, producer, *anchor)) return i;
    }
    return start_kernel(producer);
  }

  // The latest first. A value to write back is stored to stay, however early, so it may go as far
  // back as the last update that reads the same data.
  std::set<std::size_t, std::greater<>> siblings(const Producer& producer) const {
    std::set<std::size_t, std::greater<>> found;
    for (std::size_t i = kernels_.size(); i-- > 0 && found.size() < kSiblingWindow;)
      found.insert(i);
    if (!is_update(producer)) return found;
    for (const BufferId read : producer.reads()) {
      if (const auto kernel = last_update_.find(read); kernel != last_update_.end())
        found.insert(kernel->second);
    }
    return found;
  }

  bool is_update(const Producer& producer) const {
    return program_.input_updated_by(producer.buffer()).has_value();
  }

  std::size_t start_kernel(const Producer& producer) {
    kernels_.push_back({.nests = {}, .routine = producer.routine, .refusals = refusals_});
    std::vector<Nest>& nests = kernels_.back().nests;
    if (!producer.routine) nests = {producer.nest};
    nests.insert(nests.end(), producer.other_parts.begin(), producer.other_parts.end());
    return kernels_.size() - 1;
  }

  bool can_grow(std::size_t kernel) const { return kernels_[kernel].nests.size() == 1; }
  Nest& nest_of(std::size_t kernel) { return kernels_[kernel].nests.front(); }

  bool join(std::size_t kernel, const Producer& producer, const Anchor& anchor) {
    auto merged = merge(program_, sets_, policy_, nest_of(kernel), producer.nest, anchor);
    if (const auto* refusal = std::get_if<Refusal>(&merged)) {
      refusals_.emplace_back(kernel, refusal->reason);
      return false;
    }
    nest_of(kernel) = std::get<Nest>(std::move(merged));
    return true;
  }

  // The read of the group's stores that ties down the most indices.
  static Anchor dependency(const Nest& group, const Producer& producer) {
    Anchor best;
    std::size_t most = 0;
    for (const Expr* load : producer.stage().loads()) {
      for (const Stage& stage : group.stages) {
        const auto store = std::ranges::find(stage.stores, load->id, &Store::buffer);
        const std::size_t count = 1 + indices_in(load->dim, producer.nest.tile);
        if (store == stage.stores.end() || count <= most) continue;
        best = {store->address, load->dim};
        most = count;
      }
    }
    return best;
  }

  static std::optional<Anchor> shared_read(const Nest& group, const Producer& producer) {
    const auto wanted = producer.stage().loads();
    for (const Stage& stage : group.stages) {
      for (const Expr* theirs : stage.loads()) {
        for (const Expr* ours : wanted) {
          if (ours->id == theirs->id && covers(*theirs, group, stage) &&
              covers(*ours, producer.nest, producer.stage())) {
            return Anchor{theirs->dim, ours->dim};
          }
        }
      }
    }
    return std::nullopt;
  }

  // The readers of a buffer. For a reduction also their readers, a few levels on, since the first
  // reduction of a softmax is that far from the softmax's consumer.
  std::set<BufferId> consumers_of(const Producer& producer) {
    std::set<BufferId> found = readers_[producer.buffer()];
    for (int level = 0; producer.nest.reduces() && level < kLevelsToConsumer; ++level) {
      if (found.size() > kSiblingWindow) break;
      for (const BufferId id : std::set(found)) found.merge(std::set(readers_[id]));
    }
    return found;
  }

  // Two values of one size that a third reads: only together can both stay out of memory.
  std::optional<Anchor> shared_consumer(const Nest& group, const Producer& producer) {
    const Store& ours = producer.store();
    const std::set<BufferId> consumers = consumers_of(producer);
    for (const Stage& stage : group.stages) {
      for (const Store& theirs : stage.stores) {
        const bool same_size =
            program_.buffers[theirs.buffer].size == program_.buffers[ours.buffer].size;
        if (same_size && std::ranges::any_of(readers_[theirs.buffer], [&](BufferId reader) {
              return consumers.contains(reader);
            })) {
          return Anchor{theirs.address, ours.address};
        }
      }
    }
    return std::nullopt;
  }

  KernelProgram& program_;
  IntegerSets& sets_;
  const Policy& policy_;
  std::vector<Kernel> kernels_;
  std::unordered_map<BufferId, std::size_t> writer_;
  std::unordered_map<BufferId, std::set<BufferId>> readers_;
  std::unordered_map<BufferId, std::size_t> last_update_;  // Of those that read the buffer.
  decltype(Kernel::refusals) refusals_;                    // Of the producer being placed.
};

}  // namespace

std::vector<Kernel> group(KernelProgram& program, IntegerSets& sets, const Policy& policy,
                          const std::vector<Producer>& producers) {
  return Grouper(program, sets, policy).run(producers);
}

}  // namespace canela::fusion
