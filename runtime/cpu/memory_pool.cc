#include "runtime/cpu/memory_pool.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "ir/error.h"
#include "runtime/arena.h"

namespace canela::runtime {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kPage = 4096;
constexpr std::size_t kHugePage = 2 << 20;
constexpr std::size_t kAddressSpace = std::size_t{1} << 47;

/// Eight sizes to each doubling, so that close sizes share blocks.
std::size_t size_class(std::size_t bytes) {
  return round_up_to_alignment(bytes, std::max(kAlignment, std::bit_floor(bytes) / 8));
}

/// Blocks from the C heap, in a free list for each size.
class SmallBlocks {
 public:
  /// Below glibc's threshold for mapping a block.
  static constexpr std::size_t kMaxSize = 64 << 10;

  void* take(std::size_t size) {
    Idle*& list = lists_[size / kAlignment];
    if (list == nullptr) return std::aligned_alloc(kAlignment, size);
    idle_bytes_ -= size;
    return std::exchange(list, list->next);
  }

  void put(void* block, std::size_t size) {
    if (idle_bytes_ + size > kMaxIdleBytes) return std::free(block);
    Idle*& list = lists_[size / kAlignment];
    list = new (block) Idle{list};
    idle_bytes_ += size;
  }

  void trim() {
    for (Idle*& list : lists_) {
      while (list != nullptr) std::free(std::exchange(list, list->next));
    }
    idle_bytes_ = 0;
  }

  std::size_t idle_bytes() const { return idle_bytes_; }

 private:
  /// Past this the C heap takes blocks back, which is slower but lets other sizes use the memory.
  static constexpr std::size_t kMaxIdleBytes = 16 << 20;
  struct Idle {
    Idle* next;
  };

  std::array<Idle*, kMaxSize / kAlignment + 1> lists_{};
  std::size_t idle_bytes_ = 0;
};

/// The header of a large block, which has a mapping to itself. The data starts in the same page.
struct Mapping {
  std::size_t size;
  std::size_t offset;
  Mapping* older = nullptr;
  Clock::time_point idle_since{};
  /// Whether its pages have gone back to the system, which leaves the addresses and this header.
  bool is_emptied = false;
  /// Whether it was needed again soon after being emptied.
  bool is_recurring = false;

  static Mapping* of(void* data) {
    char* bytes = static_cast<char*>(data);
    return reinterpret_cast<Mapping*>(bytes - reinterpret_cast<std::uintptr_t>(data) % kPage);
  }
  void* data() { return reinterpret_cast<char*>(this) + offset; }
};

/// Only the huge pages that `used` bytes fill are asked for, so that none is partly wasted.
void* map_pages(std::size_t size, std::size_t used) {
  const std::size_t slack = used >= kHugePage ? kHugePage : 0;
  void* mapped =
      mmap(nullptr, size + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  if (slack == 0) return mapped;
  const std::size_t head = -reinterpret_cast<std::uintptr_t>(mapped) % kHugePage;
  char* start = static_cast<char*>(mapped) + head;
  if (head != 0) munmap(mapped, head);
  munmap(start + size, slack - head);
  madvise(start, used / kHugePage * kHugePage, MADV_HUGEPAGE);
  return start;
}

/// Blocks from the system, in one list with the most recently used, and so warmest, first.
class LargeBlocks {
 public:
  void* take(std::size_t bytes) {
    const std::size_t size = size_class(bytes) + kPage;
    Mapping* block = reuse(size);
    if (block == nullptr) block = map(size, bytes);
    if (block == nullptr) return nullptr;
    live_bytes_ += block->size;
    peak_bytes_ = std::max(peak_bytes_, live_bytes_);
    return block->data();
  }

  void put(void* data) {
    Mapping* block = Mapping::of(data);
    block->older = std::exchange(newest_, block);
    block->idle_since = Clock::now();
    live_bytes_ -= block->size;
    idle_bytes_ += block->size;
    keep_at_most(max_idle_bytes_);
    if (idle_bytes_ > kIdleCap) empty_past_cap(block->idle_since);
  }

  void trim() {
    keep_at_most(0);
    peak_bytes_ = live_bytes_;
  }

  std::size_t resident_idle_bytes() const {
    std::size_t bytes = 0;
    for (const Mapping* block = newest_; block != nullptr; block = block->older) {
      if (!block->is_emptied) bytes += block->size;
    }
    return bytes;
  }

 private:
  /// Holds the arenas and results of an ordinary model, so that repeated calls fault nothing in.
  static constexpr std::size_t kIdleCap = 256 << 20;
  /// Lets a process with little memory in use keep a few blocks of other sizes.
  static constexpr std::size_t kSpareBytes = 16 << 20;
  /// After a longer pause than this, faulting a block in again costs little by comparison.
  static constexpr std::chrono::seconds kSoon{5};

  // The best fit, unless it would leave more than half of the block unused.
  Mapping* reuse(std::size_t size) {
    Mapping** best = nullptr;
    for (Mapping** link = &newest_; *link != nullptr; link = &(*link)->older) {
      const std::size_t found = (*link)->size;
      if (found < size || found > 2 * size) continue;
      if (best == nullptr || found < (*best)->size) best = link;
      if (found == size) break;
    }
    if (best == nullptr) return nullptr;
    Mapping* block = std::exchange(*best, (*best)->older);
    idle_bytes_ -= block->size;
    if (std::exchange(block->is_emptied, false)) {
      block->is_recurring = Clock::now() - block->idle_since < kSoon;
    }
    return block;
  }

  // One huge input must not hold its memory for ever, nor a stream of them fault it in each time.
  void empty_past_cap(Clock::time_point now) {
    std::size_t kept = 0;
    for (Mapping* block = newest_; block != nullptr; block = block->older) {
      if (block->is_emptied || (block->is_recurring && now - block->idle_since < kSoon)) continue;
      if (kept + block->size <= kIdleCap) {
        kept += block->size;
      } else {
        madvise(reinterpret_cast<char*>(block) + kPage, block->size - kPage, MADV_DONTNEED);
        block->is_emptied = true;
      }
    }
  }

  Mapping* map(std::size_t size, std::size_t used) {
    if (max_idle_bytes_ == 0) max_idle_bytes_ = sysconf(_SC_PHYS_PAGES) * kPage / 4;
    // Sizes that keep changing would otherwise leave a trail of blocks that nothing fits again.
    const std::size_t live = live_bytes_ + size;
    keep_at_most(2 * std::max(peak_bytes_, live) - live + kSpareBytes);
    void* pages = map_pages(size, used);
    if (pages == nullptr) return nullptr;
    // Streams at equal offsets in their pages compete for L1 sets, and a store just ahead of a load
    // stalls it. So blocks start far from each other, and from the page-aligned tensors of others.
    // Strides of 5 reach all the 12 offsets that lie within the first page.
    stagger_ = (stagger_ + 5) % 12;
    return new (pages) Mapping{.size = size, .offset = 1024 + 256 * stagger_};
  }

  void keep_at_most(std::size_t bytes) {
    if (idle_bytes_ <= bytes) return;
    idle_bytes_ = 0;
    for (Mapping** link = &newest_; *link != nullptr;) {
      Mapping* block = *link;
      if (idle_bytes_ + block->size <= bytes) {
        idle_bytes_ += block->size;
        link = &block->older;
      } else {
        *link = block->older;
        munmap(block, block->size);
      }
    }
  }

  Mapping* newest_ = nullptr;
  std::size_t idle_bytes_ = 0;
  std::size_t live_bytes_ = 0;
  std::size_t peak_bytes_ = 0;
  /// A quarter of the machine's memory.
  std::size_t max_idle_bytes_ = 0;
  std::size_t stagger_ = 0;
};

struct Pool {
  std::mutex mutex;
  SmallBlocks small;
  LargeBlocks large;
};
static_assert(std::is_trivially_destructible_v<Pool>, "blocks may be dropped during exit");

constinit Pool pool;
[[maybe_unused]] const int kForkHandlers = pthread_atfork(
    [] { pool.mutex.lock(); }, [] { pool.mutex.unlock(); }, [] { pool.mutex.unlock(); });

void* take(std::size_t size) {
  const std::lock_guard lock(pool.mutex);
  return size <= SmallBlocks::kMaxSize ? pool.small.take(size_class(size)) : pool.large.take(size);
}

void put(void* block, std::size_t size) {
  const std::lock_guard lock(pool.mutex);
  size <= SmallBlocks::kMaxSize ? pool.small.put(block, size_class(size)) : pool.large.put(block);
}

}  // namespace

std::shared_ptr<void> allocate(std::size_t bytes) {
  const std::size_t size = std::clamp<std::size_t>(bytes, 1, kAddressSpace);
  void* block = take(size);
  if (block == nullptr) {
    trim_idle();
    block = take(size);
  }
  if (block == nullptr) fail("out of memory: cannot allocate {} bytes", bytes);
  return {block, [size](void* data) { put(data, size); }};
}

std::size_t idle_bytes() {
  const std::lock_guard lock(pool.mutex);
  return pool.small.idle_bytes() + pool.large.resident_idle_bytes();
}

void trim_idle() {
  const std::lock_guard lock(pool.mutex);
  pool.small.trim();
  pool.large.trim();
}

}  // namespace canela::runtime
