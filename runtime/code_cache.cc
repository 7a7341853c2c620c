#include "runtime/code_cache.h"

#include <atomic>
#include <mutex>

#include "runtime/cpu/thread_pool.h"

namespace canela::runtime {

std::string CodeCache::find_or_make(const Source& source, std::string_view compiler,
                                    const std::optional<DiskCache>& disk) const {
  if (bundled && bundled->contains(source.key)) return bundled->at(source.key);
  const Digest key_on_disk = digest_of({source.key.view(), compiler});
  if (auto found = disk ? disk->read(key_on_disk) : std::nullopt) return *std::move(found);
  std::string code = source.compile();
  if (disk) disk->write(key_on_disk, code);
  return code;
}

std::string CodeCache::get(const Source& source, std::string_view compiler) const {
  std::string code = find_or_make(source, compiler, DiskCache::from_environment());
  if (collected) collected->emplace(source.key, code);
  return code;
}

CodeBundle CodeCache::get(std::size_t count, std::string_view compiler,
                          const std::function<Source(std::size_t)>& source_at) const {
  const std::optional<DiskCache> disk = DiskCache::from_environment();
  std::atomic<bool> has_compiled = false;
  CodeBundle all;
  std::size_t done = 0;
  std::mutex mutex;
  for_each_in_parallel(count, [&](std::size_t i) {
    const Source source = source_at(i);
    std::unique_lock lock(mutex);
    if (const auto [entry, is_first] = all.try_emplace(source.key); is_first) {
      lock.unlock();
      const auto compile = [&] {
        has_compiled = true;
        return source.compile();
      };
      entry->second = find_or_make({source.key, compile}, compiler, disk);
      lock.lock();
    }
    ++done;
    if (on_compiled && has_compiled) on_compiled(done, count);
  });
  if (collected) collected->insert(all.begin(), all.end());
  return all;
}

}  // namespace canela::runtime
