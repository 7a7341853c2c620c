#include "fusion/grouping/locality.h"

#include <algorithm>
#include <ranges>

#include "fusion/transforms/loop_transforms.h"

namespace canela::fusion {
namespace {

// A dense address is a number in mixed radix. Neighbouring tile indices form a run of its digits,
// which spans the strides from `low` up to `high`.
struct DigitRun {
  Dim low;
  Dim high;
};

// Outermost first.
std::optional<std::vector<DigitRun>> tile_digits(const std::vector<Dim>& tile, const Dim& address) {
  std::vector<DigitRun> runs;
  for (const Dim& index : tile) {
    const auto stride = fixed_stride(address, index);
    if (!stride || *stride == 0) return std::nullopt;
    runs.push_back({*stride, *stride * extent_of(index)});
  }
  std::ranges::sort(runs, std::greater{},
                    [](const DigitRun& run) { return typical_size(run.low); });
  std::vector<DigitRun> merged;
  for (DigitRun& run : runs) {
    if (!merged.empty() && merged.back().low == run.high) {
      merged.back().low = std::move(run.low);
    } else {
      merged.push_back(std::move(run));
    }
  }
  return merged;
}

}  // namespace

std::optional<Dim> address_in_tile(const KernelProgram& program, IntegerSets& sets,
                                   const std::vector<Dim>& tile, const Store& store,
                                   const Expr& load) {
  const auto runs = tile_digits(tile, store.address);
  if (!runs || (load.is_indirect_load() && !tile.empty())) return std::nullopt;
  Dim address = load.dim;
  for (const Dim& index : tile) address = address - *coefficient(store.address, index) * index;
  if (std::ranges::any_of(tile, [&](const Dim& index) { return contains(address, index); })) {
    return std::nullopt;
  }
  // What is left must not carry into the tile's digits, nor borrow from them.
  const std::vector<Dim> given = implied_by(load.guard());
  Dim unit = 1;  // Of what is left of the address.
  Dim packed;
  Dim packed_unit = 1;
  for (const DigitRun& run : std::views::reverse(*runs)) {
    const auto low = divide_exactly(run.low, unit);
    const auto high = divide_exactly(run.high, unit);
    if (!low || !high) return std::nullopt;
    const auto [above, below] = run.high == program.buffers[store.buffer].size
                                    ? ir::Division{0, address}
                                    : divide(address, *high);
    if (!sets.within(below, *low, given)) return std::nullopt;
    packed = packed + below * packed_unit;
    packed_unit = packed_unit * *low;
    address = above;
    unit = run.high;
  }
  return packed + address * packed_unit;
}

void drop_unread_stores(const KernelProgram& program, Nest& nest,
                        std::unordered_set<BufferId> read) {
  for (Stage& stage : std::views::reverse(nest.stages)) {
    std::erase_if(stage.stores, [&](const Store& store) {
      return program.buffers[store.buffer].kind != Buffer::Kind::result &&
             !read.contains(store.buffer);
    });
    for (const Expr* load : stage.loads()) read.insert(load->id);
  }
  std::erase_if(nest.stages, [](const Stage& stage) { return stage.stores.empty(); });
}

std::vector<BufferId> repeat_locals(KernelProgram& program, Nest& nest,
                                    const std::vector<Dim>& indices, Buffer::Kind kind) {
  std::unordered_map<BufferId, BufferId> whole;
  std::vector<BufferId> added;
  for (const BufferId id : nest.buffers()) {
    const Buffer local = program.buffers[id];
    if (local.kind != Buffer::Kind::local) continue;
    added.push_back(whole[id] =
                        program.add_buffer({kind, local.dtype, local.size * trip_count(indices)}));
  }
  const auto move = [&](BufferId& id, Dim& address) {
    if (!whole.contains(id)) return;
    address = address + dense_address(indices) * program.buffers[id].size;
    id = whole[id];
  };
  for (Stage& stage : nest.stages) {
    rewrite_values(stage, [&](Expr expr) {
      if (expr.kind == Expr::Kind::load) move(expr.id, expr.dim);
      return program.exprs.make(std::move(expr));
    });
    for (Store& store : stage.stores) move(store.buffer, store.address);
  }
  return added;
}

void localize(KernelProgram& program, IntegerSets& sets, Nest& nest,
              const std::unordered_set<BufferId>& read_elsewhere) {
  drop_unread_stores(program, nest, read_elsewhere);
  for (Stage& writer : nest.stages) {
    for (Store& store : writer.stores) {
      Buffer& buffer = program.buffers[store.buffer];
      if (buffer.kind != Buffer::Kind::temporary || read_elsewhere.contains(store.buffer)) continue;

      const auto packed =
          address_in_tile(program, sets, nest.tile, store,
                          *program.exprs.load(store.buffer, buffer.dtype, store.address));
      bool is_proved = packed.has_value();
      Nest rewritten = nest;
      for (Stage& reader : rewritten.stages) {
        rewrite_values(reader, [&](Expr expr) {
          if (expr.kind == Expr::Kind::load && expr.id == store.buffer) {
            const auto address = address_in_tile(program, sets, nest.tile, store, expr);
            is_proved &= address.has_value();
            expr.dim = address.value_or(0);
          }
          return program.exprs.make(std::move(expr));
        });
      }
      if (!is_proved) continue;

      for (std::size_t i = 0; i < nest.stages.size(); ++i) {
        std::ranges::copy(rewritten.stages[i].stores, nest.stages[i].stores.begin());
      }
      store.address = *packed;
      buffer.kind = Buffer::Kind::local;
      buffer.size = store.combine ? 1 : trip_count(writer.loops);
    }
  }
}

}  // namespace canela::fusion
