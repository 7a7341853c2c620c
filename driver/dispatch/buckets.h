// Size buckets. Schedules are chosen for one set of sizes, and can be many times too slow for
// another. So the calls are sorted into buckets of similar sizes, and each bucket gets the variant
// that the cost model finds good enough for its first call, or else a new one.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "driver/pipeline.h"

namespace canela::driver {

/// A variant whose guards a call passes, and the values that the call gives its symbols.
struct Match {
  std::shared_ptr<const Variant> variant;
  ir::Bindings bindings;
};

/// A bucket keeps its variant, so a repeated call gives the same bits. Safe to use from many
/// threads.
class Buckets {
 public:
  using Bucket = std::size_t;

  /// `first` is the call's first match, which tells apart calls that need different code anyway.
  static Bucket bucket_of(const Match& first, std::span<const Tensor> inputs);
  /// Whether the variant was compiled for sizes in the same bucket.
  static bool is_made_for(const Match& match);

  /// Null if the bucket has no variant yet.
  std::shared_ptr<const Variant> find(Bucket bucket) const;
  /// Gives the bucket one of the matches, or a variant from `compile`, which may give none. Only
  /// one thread at a time may call this.
  Match assign(Bucket bucket, const std::vector<Match>& matches,
               const std::function<std::optional<Match>()>& compile);

 private:
  mutable std::mutex mutex_;
  std::unordered_map<Bucket, std::weak_ptr<const Variant>> variants_;
  int compilations_ = 0;
};

}  // namespace canela::driver
