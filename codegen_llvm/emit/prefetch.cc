#include "codegen_llvm/emit/prefetch.h"

#include <algorithm>

namespace canela::cpu {
namespace {

// Anything smaller is likely to be in the second-level cache.
constexpr double kFarBytes = 1 << 20;
// Runs of memory shorter than this end before the hardware has recognised them.
constexpr double kShortRunBytes = 2048;
// Longer rows are good streams as they are, and a block of them would overflow the cache.
constexpr double kWidestBlockBytes = 16 << 10;
// Each of the three kinds of prefetch gains about 10% on Zen 3; doubling a distance changes little.
constexpr std::int64_t kColumnBytesAhead = 256;
constexpr double kRunBytesAhead = 4096;

bool is_far(const KernelProgram& program, BufferId id) {
  const Buffer& buffer = program.buffers[id];
  return buffer.kind != Buffer::Kind::local && program.estimate(bytes_of(buffer)) >= kFarBytes;
}

std::vector<const Expr*> far_runs(const KernelProgram& program, const Stage& stage,
                                  const Dim& lane) {
  std::vector<const Expr*> loads = stage.loads();
  std::erase_if(loads, [&](const Expr* load) {
    return !is_far(program, load->id) || load->is_indirect_load() ||
           constant_stride(load->dim, lane) != 1;
  });
  return loads;
}

Dim ahead(const Dim& address, const Dim& index, const Dim& distance) {
  return substitute(address, {{index, index + distance}});
}

// Later stages work in cache and leave memory idle, so they fetch the first stage's next rows.
void plan_rows(const KernelProgram& program, const Nest& nest, const Dim& rows_ahead,
               std::vector<std::vector<Prefetch>>& plan) {
  const Stage& first = nest.stages.front();
  if (nest.tile.empty() || first.loops.size() != 1 || !first.reduces()) return;
  std::vector<std::size_t> later;
  for (std::size_t i = 1; i < nest.stages.size(); ++i) {
    if (std::ranges::equal(nest.stages[i].loops, first.loops, {}, extent_of, extent_of))
      later.push_back(i);
  }
  if (later.empty()) return;
  std::size_t turn = 0;
  for (const Expr* load : far_runs(program, first, first.loops[0])) {
    const std::size_t i = later[turn++ % later.size()];
    const Dim address = substitute(load->dim, {{first.loops[0], nest.stages[i].loops[0]}});
    plan[i].push_back({load->id, ahead(address, nest.tile.back(), rows_ahead)});
  }
}

// Tiles that go down the columns of one dense block of rows fetch the next block from its start to
// its end, which memory serves twice as fast as row by row.
std::optional<Dim> next_block_in_order(const Stage& stage, const Dim& address, const Dim& lane,
                                       const Dim& width) {
  if (stage.loops.size() != 1) return std::nullopt;
  const Dim& row = stage.loops.front();
  const Dim& rows = extent_of(row);
  if (coefficient(address, row) != extent_of(lane)) return std::nullopt;
  return substitute(address, {{row, rows}, {lane, lane * rows + row * width}});
}

void plan_lanes(const KernelProgram& program, const Nest& nest, const Dim& width,
                std::vector<std::vector<Prefetch>>& plan) {
  const Dim& lane = nest.tile.back();
  for (std::size_t i = 0; i < nest.stages.size(); ++i) {
    const Stage& stage = nest.stages[i];
    for (const Expr* load : far_runs(program, stage, lane)) {
      const auto element = static_cast<std::int64_t>(size_of(load->dtype));
      const double run = program.estimate(extent_of(lane) * element);
      if (!is_narrow(stage)) {
        const auto in_order =
            nest.stages.size() == 1 && nest.tile.size() > 1 && run < kWidestBlockBytes
                ? next_block_in_order(stage, load->dim, lane, width)
                : std::nullopt;
        // Otherwise each row of a strip of columns is a stream of its own.
        plan[i].push_back({load->id, in_order.value_or(load->dim + kColumnBytesAhead / element)});
      } else if (nest.tile.size() > 1 && run < kShortRunBytes) {
        const Dim& row = nest.tile[nest.tile.size() - 2];
        const auto stride = coefficient(load->dim, row);
        if (stride == 0 || stride == extent_of(lane)) continue;
        const auto rows = static_cast<std::int64_t>(kRunBytesAhead / run);
        plan[i].push_back({load->id, ahead(load->dim, row, rows)});
      }
    }
  }
}

}  // namespace

std::vector<std::vector<Prefetch>> plan_prefetches(const KernelProgram& program,
                                                   const VectorNest& vectorized,
                                                   const Dim& together) {
  std::vector<std::vector<Prefetch>> plan(vectorized.nest.stages.size());
  if (vectorized.kind == Schedule::Kind::rows) plan_rows(program, vectorized.nest, together, plan);
  if (vectorized.kind == Schedule::Kind::lanes)
    plan_lanes(program, vectorized.nest, together, plan);
  return plan;
}

}  // namespace canela::cpu
