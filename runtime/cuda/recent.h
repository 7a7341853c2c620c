#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

namespace canela::cuda {

/// The values of the few keys that were used last. Safe to use from many threads.
template <class Key, class Value>
class Recent {
 public:
  /// If the key is new, `make` returns a shared pointer to its value.
  std::shared_ptr<Value> get(const Key& key, const auto& make) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found != entries_.end()) {
      std::rotate(entries_.begin(), found, found + 1);
    } else {
      entries_.insert(entries_.begin(), Entry{key, make()});
      if (entries_.size() > kCapacity) entries_.pop_back();
    }
    return entries_.front().value;
  }

 private:
  static constexpr std::size_t kCapacity = 8;
  struct Entry {
    Key key;
    std::shared_ptr<Value> value;
  };

  std::mutex mutex_;
  std::vector<Entry> entries_;
};

}  // namespace canela::cuda
