// The environment variables that show what the compiler does.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace canela::driver {

/// Writes to standard error if CANELA_LOG is "info" or finer.
void log_info(const std::string& message);

enum class Watch : std::uint8_t {
  nothing,
  values,  // CANELA_CHECK: every kernel is compared with the interpreter.
  times,   // CANELA_LOG is "debug" or finer.
};
Watch watch_of_kernels();

/// The files of one compilation, in the folder that CANELA_DUMP names.
class Dump {
 public:
  Dump();

  static bool is_on();
  /// Does nothing, and does not call `text`, unless dumping is on.
  void stage(std::string_view name, const std::function<std::string()>& text) const;
  /// Writes a file. If dumping is off, it goes to the folder for temporary files.
  std::filesystem::path save(std::string_view name, const std::string& text) const;

 private:
  std::optional<std::filesystem::path> folder_;
  std::string stem_;
};

}  // namespace canela::driver
