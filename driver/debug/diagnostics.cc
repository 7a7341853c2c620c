#include "driver/debug/diagnostics.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>

#include "driver/model/output_file.h"
#include "ir/error.h"

namespace canela::driver {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

void log_info(const std::string& message) {
  const std::string level = environment("CANELA_LOG");
  if (level.empty()) return;
  // Not a registered logger: the host program may have its own use for spdlog's registry.
  spdlog::logger logger("canela", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger.set_level(spdlog::level::from_str(level));
  logger.info(message);
}

Watch watch_of_kernels() {
  const std::string check = environment("CANELA_CHECK");
  if (!check.empty() && check != "0") return Watch::values;
  const bool is_debug = spdlog::level::from_str(environment("CANELA_LOG")) <= spdlog::level::debug;
  return is_debug ? Watch::times : Watch::nothing;
}

Dump::Dump() {
  static std::atomic<int> count = 0;
  stem_ = fmt::format("canela-{}-{}", getpid(), count++);
  if (const std::string folder = environment("CANELA_DUMP"); !folder.empty()) folder_ = folder;
}

bool Dump::is_on() { return !environment("CANELA_DUMP").empty(); }

void Dump::stage(std::string_view name, const std::function<std::string()>& text) const {
  if (folder_) save(name, text());
}

std::filesystem::path Dump::save(std::string_view name, const std::string& text) const {
  std::error_code ignored;  // Writing the file reports it.
  const auto folder = folder_.value_or(std::filesystem::temp_directory_path(ignored));
  std::filesystem::create_directories(folder, ignored);
  auto path = folder / fmt::format("{}.{}", stem_, name);
  try {
    write_output_file(path, {text});
  } catch (const Error& error) {
    fail("{}; set CANELA_DUMP to a writable folder", error.what());
  }
  return path;
}

}  // namespace canela::driver
