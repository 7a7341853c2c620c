#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "runtime/digest.h"

namespace canela::runtime {

/// Machine code by the digest of its source and instruction set, which settle what it does.
using CodeBundle = std::map<Digest, std::string>;

/// Where a back end gets machine code: from a compiled file, else from the disk cache, else from
/// its compiler.
struct CodeCache {
  std::shared_ptr<const CodeBundle> bundled = nullptr;
  /// Receives all the code that is asked for, from one thread at a time.
  std::shared_ptr<CodeBundle> collected = nullptr;
  /// Told how far one `get` has come, once it has had to compile. Never called twice at once.
  std::function<void(std::size_t done, std::size_t total)> on_compiled = nullptr;
  bool uses_disk = true;

  struct Source {
    Digest key;
    std::function<std::string()> compile;
  };

  /// The code for `count` sources, which are made and compiled in parallel, equal ones once.
  /// `compiler` names all else that shapes the code, such as versions and tuning.
  CodeBundle get(std::size_t count, std::string_view compiler,
                 const std::function<Source(std::size_t)>& source_at) const;
  /// The same for one source, which is compiled on this thread and may use the others.
  std::string get(const Source& source, std::string_view compiler) const;

  /// The two halves of `get`, for a caller that makes several entries at once.
  std::optional<std::string> find(const Digest& key, std::string_view compiler) const;
  void add(const Digest& key, std::string_view compiler, const std::string& code) const;
};

}  // namespace canela::runtime
