#pragma once

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

namespace canela::runtime {

/// The few entries that were used last, searched one by one. Safe to use from many threads.
template <class Entry>
class LruCache {
 public:
  using Pointer = std::shared_ptr<Entry>;

  explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

  /// The most recently used entry that `matches`, or null.
  Pointer find(const auto& matches) {
    const std::scoped_lock lock(mutex_);
    const auto found =
        std::ranges::find_if(entries_, [&](const Pointer& entry) { return matches(*entry); });
    if (found == entries_.end()) return nullptr;
    std::rotate(entries_.begin(), found, found + 1);
    return entries_.front();
  }

  Pointer add(Pointer entry) {
    Pointer evicted;  // Freeing it may wait for a device, so it outlives the lock.
    const std::scoped_lock lock(mutex_);
    if (entries_.size() == capacity_) {
      evicted = std::move(entries_.back());
      entries_.pop_back();
    }
    return *entries_.insert(entries_.begin(), std::move(entry));
  }

  /// No lock is held while `make` runs, so two threads may each make the entry.
  Pointer find_or_add(const auto& matches, const auto& make) {
    const Pointer found = find(matches);
    return found ? found : add(make());
  }

  /// The most recently used is first.
  std::vector<Pointer> entries() const {
    const std::scoped_lock lock(mutex_);
    return entries_;
  }

 private:
  const std::size_t capacity_;
  mutable std::mutex mutex_;
  std::vector<Pointer> entries_;
};

}  // namespace canela::runtime
