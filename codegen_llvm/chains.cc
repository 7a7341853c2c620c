#include "codegen_llvm/passes.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "codegen_llvm/gemm/blocking.h"
#include "fusion/kernel/accesses.h"
#include "fusion/transforms/chain.h"
#include "fusion/transforms/hoist.h"

namespace canela::cpu {
namespace {

using fusion::BandShape;
using fusion::Chain;
using fusion::Kernel;

// A band's share of the second-level cache. The rest is for weights and what streams through.
constexpr double kBandShare = 0.25;
// Bands make a product up to 3% slower. That pays only with so few multiply-adds for each element
// of a link, or four times as many where the link would leave the last-level cache.
constexpr double kMostTermsPerElement = 256;
// A thread takes whole bands.
constexpr double kEnoughBands = 32;
constexpr double kFewestBands = 8;
// Each band reads an operand that it shares with others again, and packs it unless it is constant.
constexpr double kLeastUsesOfConstant = 48;
constexpr double kLeastUsesOfPacked = 128;
// A dynamic axis may be far longer in a later call, so it is cut even if it fills only this much.
constexpr double kLeastDynamicFill = 0.25;
// Bounds the time that legality proofs take, which grows with the tile.
constexpr std::size_t kLongestChain = 6;

double bytes_in(const KernelProgram& program, BufferId id) {
  return program.estimate(bytes_of(program.buffers[id]));
}

// Whether the time that the link spends out of cache shows beside the work at its two ends.
bool is_worth_keeping(const KernelProgram& program, const Target& target, const Nest& writer,
                      BufferId link, const Nest& reader) {
  double terms = 0;
  for (const Nest* nest : {&writer, &reader}) {
    // A 2-D convolution may take Winograd's schedule, whose output tiles the bands would cut.
    const auto product = as_product(program, target, *nest);
    if (product && product->taps.size() == 2) return false;
    if (product) terms += program.estimate_trips(indices_of(*nest, nest->stages.front()));
  }
  const double bytes = bytes_in(program, link);
  const double most = kMostTermsPerElement * (bytes > kLastCacheBytes ? 4 : 1);
  return bytes >= target.cache_bytes &&
         terms <= most * program.estimate(program.buffers[link].size);
}

// The fewest values of the axis at `level` with which contractions use their operands often enough.
std::optional<double> least_band_size(const KernelProgram& program, const Chain& chain,
                                      std::size_t level) {
  const Dim& axis = chain.axes[level];
  const std::vector<Dim> cut(chain.axes.begin(), std::ranges::find(chain.axes, axis) + 1);
  double least = 1;
  for (const Nest& nest : chain.nests) {
    if (!nest.contracts()) continue;
    for (const Expr* factor : nest.stages.front().stores.front().factors()) {
      const bool is_constant =
          is_compile_time(program, used_by(factor, indices_of(nest, nest.stages.front())), factor);
      // A constant factor is packed once, as a whole, so it cannot be cut.
      if (is_constant && !used_by(factor, cut).empty()) return std::nullopt;
      const std::vector<Dim> users = without(nest.tile, used_by(factor, nest.tile));
      const double wanted = std::min(is_constant ? kLeastUsesOfConstant : kLeastUsesOfPacked,
                                     program.estimate_trips(users));
      const double size = wanted / program.estimate_trips(without(users, cut));
      if (size > (fusion::includes(users, axis) ? program.estimate(extent_of(axis)) : 1))
        return std::nullopt;
      least = std::max(least, size);
    }
  }
  return least;
}

std::optional<BandShape> choose_band(const KernelProgram& program, const Target& target,
                                     const Chain& chain) {
  double bytes = 0;
  for (const BufferId id : chain.links()) bytes = std::max(bytes, bytes_in(program, id));
  const double wanted_bands = std::max(bytes / (kBandShare * target.cache_bytes), kEnoughBands);
  for (std::size_t level = chain.axes.size(); level-- > 0;) {
    const auto least = least_band_size(program, chain, level);
    if (!least) continue;
    const Dim& extent = extent_of(chain.axes[level]);
    const double outer = program.estimate_trips(std::span(chain.axes).first(level));
    const double length = program.estimate(extent);
    const double wanted = std::max(outer * length / wanted_bands, *least);
    if (length < wanted * (extent.as_constant() ? 1 : kLeastDynamicFill)) continue;
    const std::int64_t size = even_size(program, extent, wanted, 1);
    if (outer * std::ceil(length / static_cast<double>(size)) < kFewestBands) break;
    return BandShape{level, size};
  }
  return std::nullopt;
}

class Chainer {
 public:
  Chainer(KernelProgram& program, const Target& target, const Choices& choices)
      : program_(program), target_(target), choices_(choices) {
    for (std::size_t position = 0; position < program.kernels.size(); ++position) {
      for (const BufferId id : program.kernels[position].buffers()) users_[id].insert(position);
    }
  }

  void run() {
    for (std::size_t position = 0; position < program_.kernels.size(); ++position) {
      const Kernel& kernel = program_.kernels[position];
      if (kernel.nests.size() != 1 || !kernel.finish.empty()) continue;
      open_[position] = {{kernel.nests}};
      for (const BufferId link : possible_links(kernel.nests.front())) {
        if (join(writer_.at(link), position, link)) break;
      }
      for (const Nest& nest : open_[position].chain.nests) {
        for (const BufferId id : nest.stored()) writer_[id] = position;
      }
    }
    for (auto& [position, open] : open_) {
      if (!open.band) continue;
      std::unordered_set<BufferId> read_later;
      for (const BufferId id : open.chain.links()) {
        if (*users_[id].rbegin() > position) read_later.insert(id);
      }
      cut_into_bands(program_, open.chain, *open.band, read_later, program_.kernels[position]);
    }
    program_.drop_empty_kernels();
  }

 private:
  struct Open {
    Chain chain;
    std::optional<BandShape> band = {};
  };

  // The nest's buffers that an open chain stores, largest first.
  std::vector<BufferId> possible_links(const Nest& nest) const {
    std::vector<BufferId> inputs = nest.buffers();
    std::erase_if(inputs, [&](BufferId id) { return !writer_.contains(id); });
    std::ranges::sort(inputs, std::greater{},
                      [&](BufferId id) { return std::pair(bytes_in(program_, id), id); });
    return inputs;
  }

  // Whether nothing needs what the chain at `from` stores before the nest at `to` does.
  bool can_wait(std::size_t from, std::size_t to) {
    std::vector<BufferId> prepared_from;
    for (const Nest& nest : program_.kernels[to].prepare)
      std::ranges::copy(nest.buffers(), std::back_inserter(prepared_from));
    const auto is_needed = [&](BufferId id) {
      const auto next = users_[id].upper_bound(from);
      return (next != users_[id].end() && *next < to) || std::ranges::count(prepared_from, id) > 0;
    };
    return std::ranges::none_of(open_[from].chain.nests, [&](const Nest& nest) {
      return std::ranges::any_of(nest.stored(), is_needed);
    });
  }

  bool join(std::size_t from, std::size_t to, BufferId link) {
    Kernel& earlier = program_.kernels[from];
    Kernel& later = program_.kernels[to];
    const Chain& start = open_[from].chain;
    const bool contracts =
        later.nests.front().contracts() || std::ranges::any_of(start.nests, &Nest::contracts);
    if (!contracts || start.nests.size() == kLongestChain || !can_wait(from, to)) return false;
    const Nest& writer = *std::ranges::find_if(
        start.nests, [&](const Nest& nest) { return std::ranges::count(nest.stored(), link) > 0; });
    if (!choices_.band && !is_worth_keeping(program_, target_, writer, link, later.nests.front()))
      return false;
    std::optional<BandShape> band;
    auto chain =
        extended(program_, sets_, start, later.nests.front(), link, [&](const Chain& tried) {
          band = choices_.band ? choices_.band(tried) : choose_band(program_, target_, tried);
          return band.has_value();
        });
    if (!chain) return false;

    open_[to] = {*std::move(chain), band};
    open_.erase(from);
    std::ranges::move(earlier.prepare, std::back_inserter(later.prepare));
    std::ranges::move(earlier.refusals, std::back_inserter(later.refusals));
    later.add_origins(earlier.origins);
    earlier = {};
    return true;
  }

  KernelProgram& program_;
  const Target& target_;
  const Choices& choices_;
  fusion::IntegerSets sets_;
  // Kernels are identified by their positions in the program.
  std::unordered_map<BufferId, std::set<std::size_t>> users_;
  std::unordered_map<BufferId, std::size_t> writer_;
  std::map<std::size_t, Open> open_;
};

}  // namespace

void chain_kernels(KernelProgram& program, const Target& target, const Choices& choices) {
  Chainer(program, target, choices).run();
}

}  // namespace canela::cpu
