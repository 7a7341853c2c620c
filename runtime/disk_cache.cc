// An entry is a checksum of its key and code, and then the code. It is written under another name
// and renamed, so a reader sees all of it or none. One that a power cut spoils fails its checksum.
#include "runtime/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <tuple>
#include <vector>

#include "ir/error.h"
#include "runtime/descriptor.h"

namespace canela::runtime {
namespace {

namespace fs = std::filesystem;

// The number is the version of the format.
constexpr const char* kEntriesFolder = "code-1";
constexpr std::uint32_t kDefaultCacheMiB = 512;

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

fs::path cache_folder() {
  if (const auto own = variable("CANELA_CACHE_DIR"); !own.empty()) return own;
  if (const auto all = variable("XDG_CACHE_HOME"); !all.empty()) return fs::path(all) / "canela";
  if (const auto home = variable("HOME"); !home.empty()) return fs::path(home) / ".cache/canela";
  return {};
}

std::uint32_t cache_mebibytes() {
  const std::string_view text = variable("CANELA_CACHE_MB");
  std::uint32_t size = kDefaultCacheMiB;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), size);
  if (!text.empty() && (error != std::errc() || end != text.end())) {
    fail("CANELA_CACHE_MB: expected a whole number of megabytes, got '{}'", text);
  }
  return size;
}

}  // namespace

DiskCache::DiskCache(const fs::path& folder, std::uint64_t max_bytes)
    : folder_(folder / kEntriesFolder), shard_bytes_(max_bytes / kShards) {}

std::optional<DiskCache> DiskCache::from_environment() {
  const fs::path folder = cache_folder();
  const std::uint64_t bytes = std::uint64_t{cache_mebibytes()} << 20;
  return folder.empty() || bytes == 0 ? std::nullopt : std::optional(DiskCache(folder, bytes));
}

fs::path DiskCache::path_of(const Digest& key) const {
  const std::string name = key.hex();
  return folder_ / name.substr(0, 2) / name;
}

std::optional<std::string> DiskCache::read(const Digest& key) const {
  const Descriptor file(open(path_of(key).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  // The code will run in this process, so another user's is not taken.
  if (fstat(file.get(), &status) != 0 || (status.st_uid != geteuid() && status.st_uid != 0) ||
      std::cmp_less(status.st_size, sizeof(Digest)) ||
      std::cmp_greater(status.st_size, shard_bytes_)) {
    return std::nullopt;
  }
  std::string entry(status.st_size, '\0');
  if (::read(file.get(), entry.data(), entry.size()) != status.st_size) return std::nullopt;
  std::string code = entry.substr(sizeof(Digest));
  if (!entry.starts_with(digest_of({key.view(), code}).view())) return std::nullopt;
  futimens(file.get(), nullptr);
  return code;
}

void DiskCache::write(const Digest& key, std::string_view code) const {
  const std::string entry = std::string(digest_of({key.view(), code}).view()).append(code);
  if (entry.size() > shard_bytes_) return;
  const fs::path path = path_of(key);
  std::error_code ignored;
  fs::create_directories(path.parent_path(), ignored);

  std::string draft = path.string() + ".XXXXXX";
  const Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  if (file.get() < 0) return;
  // Readable by all, so that a cache that root made for an image serves its users.
  if (::write(file.get(), entry.data(), entry.size()) != std::ssize(entry) ||
      fchmod(file.get(), S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH) != 0 ||
      rename(draft.c_str(), path.c_str()) != 0) {
    unlink(draft.c_str());
  }
  trim(path.parent_path());
}

// The draft of a process that was killed ages like any entry.
void DiskCache::trim(const fs::path& shard) const {
  std::vector<std::tuple<std::int64_t, std::int64_t, std::uint64_t, fs::path>> newest_first;
  std::error_code error;
  for (fs::directory_iterator entry(shard, error); !error && entry != end(entry);
       entry.increment(error)) {
    struct stat status{};
    if (lstat(entry->path().c_str(), &status) != 0) continue;
    newest_first.emplace_back(status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_size,
                              entry->path());
  }
  std::ranges::sort(newest_first, std::greater{});
  std::uint64_t total = 0;
  for (const auto& [seconds, nanoseconds, bytes, path] : newest_first) {
    total += bytes;
    if (total > shard_bytes_) unlink(path.c_str());
  }
}

}  // namespace canela::runtime
