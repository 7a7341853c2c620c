#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/digest.h"

namespace canela::runtime {

/// Machine code in a folder that any number of processes share, with no locks. Whatever goes wrong
/// there is a miss.
class DiskCache {
 public:
  /// The number of subfolders. Each holds its share of the limit, so a write looks at few files.
  static constexpr std::uint64_t kShards = 256;

  DiskCache(const std::filesystem::path& folder, std::uint64_t max_bytes);
  /// The cache that CANELA_CACHE_DIR and CANELA_CACHE_MB name. Nothing with no size or no folder.
  static std::optional<DiskCache> from_environment();

  std::optional<std::string> read(const Digest& key) const;
  /// Makes room by deleting the entries that were read longest ago.
  void write(const Digest& key, std::string_view code) const;

 private:
  std::filesystem::path path_of(const Digest& key) const;
  void trim(const std::filesystem::path& shard) const;

  std::filesystem::path folder_;
  std::uint64_t shard_bytes_;
};

}  // namespace canela::runtime
