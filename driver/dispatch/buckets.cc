#include "driver/dispatch/buckets.h"

#include <algorithm>
#include <bit>

#include "ir/shapes/estimate.h"

namespace canela::driver {
namespace {

// Each variant packs the weights again, so only a few are compiled for the sake of speed.
constexpr int kMaxCompilations = 4;
constexpr double kToleratedRegret = 1.25;
// A shorter axis may be worth a variant for its exact size.
constexpr std::int64_t kShortestRounded = 16;
// Past this, new buckets take their first match. It bounds the table at a few megabytes.
constexpr std::size_t kMaxBuckets = 1 << 16;

std::int64_t rounded(std::int64_t size) {
  if (size < kShortestRounded) return size;
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(size)));
}

}  // namespace

Buckets::Bucket Buckets::bucket_of(const Match& first, std::span<const Tensor> inputs) {
  Bucket bucket = std::hash<const Variant*>{}(first.variant.get());
  for (const Tensor& input : inputs) {
    for (const std::int64_t size : input.shape()) bucket = ir::hash_combine(bucket, rounded(size));
  }
  return bucket;
}

bool Buckets::is_made_for(const Match& match) {
  const ir::ShapeEnv& shapes = match.variant->primitives->shapes();
  return std::ranges::all_of(shapes.signature().inputs, [&](const ir::Signature::Input& input) {
    return std::ranges::all_of(input.type.shape, [&](const ir::Dim& size) {
      return rounded(evaluate(size, match.bindings)) == rounded(ir::likely_size(size, shapes));
    });
  });
}

std::shared_ptr<const Variant> Buckets::find(Bucket bucket) const {
  const std::scoped_lock lock(mutex_);
  const auto found = variants_.find(bucket);
  return found == variants_.end() ? nullptr : found->second.lock();
}

Match Buckets::assign(Bucket bucket, const std::vector<Match>& matches,
                      const std::function<std::optional<Match>()>& compile) {
  if (variants_.size() == kMaxBuckets) return matches.front();
  std::optional<Match> best;
  double least = 0;
  for (const Match& match : matches) {
    // Only the first phase's sizes are known before the call runs.
    const double regret =
        is_made_for(match) ? 1 : match.variant->phases.front().regret(match.bindings);
    if (!best || regret < least) std::tie(best, least) = std::tie(match, regret);
    if (least <= kToleratedRegret) break;
  }
  if (least > kToleratedRegret && compilations_ < kMaxCompilations) {
    if (auto made = compile()) best = std::move(made);
    ++compilations_;
  }
  const std::scoped_lock lock(mutex_);
  variants_[bucket] = best->variant;
  return *std::move(best);
}

}  // namespace canela::driver
