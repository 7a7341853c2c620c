#include "driver/model/output_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <csignal>
#include <optional>
#include <random>
#include <system_error>

#include "ir/error.h"
#include "runtime/descriptor.h"

namespace canela::driver {
namespace {

namespace fs = std::filesystem;

// The umask is applied to this.
constexpr mode_t kNewFileMode = 0666;

template <class Status>
Status or_errno(Status status) {
  if (status < 0) throw std::system_error(errno, std::generic_category());
  return status;
}

void write_and_close(runtime::Descriptor& file, const std::vector<std::string_view>& parts) {
  for (std::string_view rest : parts) {
    while (!rest.empty())
      rest.remove_prefix(or_errno(TEMP_FAILURE_RETRY(write(file.get(), rest.data(), rest.size()))));
  }
  or_errno(close(file.release()));  // Where a network file system reports a full disk.
}

// The name that links lead to, which need not exist. Nothing if one of them is in /proc, as behind
// /dev/stdout: that stands for an open file, whose holder would not see a new one under its name.
std::optional<fs::path> behind_links(fs::path path) {
  while (fs::is_symlink(path)) {
    struct statfs folder{};
    or_errno(statfs((path.parent_path() / ".").c_str(), &folder));
    if (folder.f_type == PROC_SUPER_MAGIC) return std::nullopt;
    path = path.parent_path() / fs::read_symlink(path);
  }
  return path;
}

/// Puts off the signals that ask a process to end, which would leave a draft behind.
class EndingSignalsHeld {
 public:
  EndingSignalsHeld() {
    sigset_t held;
    sigemptyset(&held);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&held, number);
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  EndingSignalsHeld(const EndingSignalsHeld&) = delete;
  EndingSignalsHeld& operator=(const EndingSignalsHeld&) = delete;
  ~EndingSignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

void replace_file(const fs::path& path, const struct stat* old,
                  const std::vector<std::string_view>& parts) {
  const EndingSignalsHeld held;
  const fs::path draft =
      path.parent_path() / fmt::format("canela-{:08x}.part", std::random_device()());
  runtime::Descriptor file(or_errno(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                         old != nullptr ? S_IRUSR | S_IWUSR : kNewFileMode)));
  try {
    if (old != nullptr) {
      // Only root may give a file away, but others may still keep its group.
      if (fchown(file.get(), old->st_uid, old->st_gid) != 0)
        std::ignore = fchown(file.get(), -1, old->st_gid);
      or_errno(fchmod(file.get(), old->st_mode & ACCESSPERMS));
    }
    write_and_close(file, parts);
    fs::rename(draft, path);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace

void write_output_file(const fs::path& path, const std::vector<std::string_view>& parts) {
  try {
    // This also fails for a loop of links, and for one that the system forbids to follow.
    struct stat old{};
    const bool exists = stat(path.c_str(), &old) == 0;
    if (!exists && errno != ENOENT) or_errno(-1);
    if (const auto name = !exists || S_ISREG(old.st_mode) ? behind_links(path) : std::nullopt) {
      return replace_file(*name, exists ? &old : nullptr, parts);
    }
    runtime::Descriptor file(or_errno(
        TEMP_FAILURE_RETRY(open(path.c_str(), O_WRONLY | O_TRUNC | O_NOCTTY | O_CLOEXEC))));
    write_and_close(file, parts);
  } catch (const std::system_error& error) {
    fail("cannot write {}: {}", path.string(), error.code().message());
  }
}

}  // namespace canela::driver
