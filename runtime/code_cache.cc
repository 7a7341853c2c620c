#include "runtime/code_cache.h"

#include <atomic>
#include <mutex>

#include "runtime/cpu/thread_pool.h"
#include "runtime/disk_cache.h"

namespace canela::runtime {

namespace {

std::optional<DiskCache> disk_of(const CodeCache& cache) {
  return cache.uses_disk ? DiskCache::from_environment() : std::nullopt;
}

void write_to_disk(const CodeCache& cache, const Digest& key, std::string_view compiler,
                   std::string_view code) {
  if (const auto disk = disk_of(cache)) disk->write(digest_of({key.view(), compiler}), code);
}

std::string find_or_make(const CodeCache& cache, const CodeCache::Source& source,
                         std::string_view compiler) {
  if (auto found = cache.find(source.key, compiler)) return *std::move(found);
  std::string code = source.compile();
  write_to_disk(cache, source.key, compiler, code);
  return code;
}

}  // namespace

std::optional<std::string> CodeCache::find(const Digest& key, std::string_view compiler) const {
  if (bundled && bundled->contains(key)) return bundled->at(key);
  const auto disk = disk_of(*this);
  return disk ? disk->read(digest_of({key.view(), compiler})) : std::nullopt;
}

void CodeCache::add(const Digest& key, std::string_view compiler, const std::string& code) const {
  write_to_disk(*this, key, compiler, code);
  if (collected) collected->emplace(key, code);
}

std::string CodeCache::get(const Source& source, std::string_view compiler) const {
  std::string code = find_or_make(*this, source, compiler);
  if (collected) collected->emplace(source.key, code);
  return code;
}

CodeBundle CodeCache::get(std::size_t count, std::string_view compiler,
                          const std::function<Source(std::size_t)>& source_at) const {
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
      entry->second = find_or_make(*this, {source.key, compile}, compiler);
      lock.lock();
    }
    ++done;
    if (on_compiled && has_compiled) on_compiled(done, count);
  });
  if (collected) collected->insert(all.begin(), all.end());
  return all;
}

}  // namespace canela::runtime
