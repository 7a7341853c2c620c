#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>

#include "ir/error.h"

namespace canela::frontend {

/// Reads a regular file from its start, and never allocates for more bytes than are left. The
/// constructor refuses an archive, a checkpoint or the like, with a message that says which it is.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);

  std::uint64_t left() const { return left_; }
  /// Throws unless so many bytes are left.
  void expect(std::uint64_t bytes) const;
  void read(void* into, std::uint64_t bytes);
  std::string read(std::uint64_t bytes);

  template <class T>
  T read() {
    T value{};
    read(&value, sizeof value);
    return value;
  }

 private:
  std::ifstream stream_;
  std::uint64_t left_ = 0;
};

/// Replaces invalid UTF-8, which a damaged file may have in any name, with U+FFFD.
std::string valid_text(std::string_view bytes);

/// Runs `read`, and prefixes the message of any error with the file's name.
template <class Read>
auto naming(const std::filesystem::path& file, const Read& read) {
  try {
    return read();
  } catch (const Unsupported& error) {
    throw Unsupported(fmt::format("{}: {}", file.string(), valid_text(error.what())),
                      error.position());
  } catch (const Error& error) {
    fail("{}: {}", file.string(), valid_text(error.what()));
  }
}

}  // namespace canela::frontend
