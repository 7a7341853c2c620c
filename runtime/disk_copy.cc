#include "runtime/disk_copy.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

#include "ir/interrupt.h"
#include "runtime/arena.h"
#include "runtime/descriptor.h"

namespace canela::runtime {
namespace {

constexpr std::size_t kFilePage = 4096;

constinit std::mutex mappings_mutex;
[[maybe_unused]] const int kMappingForkHandlers =
    pthread_atfork([] { mappings_mutex.lock(); }, [] { mappings_mutex.unlock(); },
                   [] { mappings_mutex.unlock(); });

// The start of each mapping, by its end. Never destroyed: tensors may be dropped during exit.
std::map<const std::byte*, std::byte*>& mappings() {
  static auto* const live = new std::map<const std::byte*, std::byte*>;
  return *live;
}

std::size_t whole_pages(const Tensor& tensor) {
  return round_up_to_alignment(tensor.nbytes(), kFilePage);
}

// A file system in memory would save nothing, and others need their share of a small disk.
bool is_disk_with_room(int file, std::size_t bytes) {
  struct statfs disk{};
  return fstatfs(file, &disk) == 0 && disk.f_type != TMPFS_MAGIC &&
         disk.f_bavail * disk.f_bsize >= 2 * bytes;
}

// A full disk fails a write, where a store through the mapping would end the process.
bool write_all(int file, std::span<const Tensor> tensors) {
  std::size_t start = 0;
  for (const Tensor& tensor : tensors) {
    for (std::size_t done = 0; done < tensor.nbytes();) {
      const ssize_t count = pwrite(file, tensor.data<std::byte>() + done, tensor.nbytes() - done,
                                   static_cast<off_t>(start + done));
      if (count <= 0) return false;
      done += count;
    }
    start += whole_pages(tensor);
    check_interrupt();
  }
  return true;
}

std::shared_ptr<std::byte> map_copies(std::span<const Tensor> tensors, const char* folder) {
  std::size_t bytes = 0;
  for (const Tensor& tensor : tensors) bytes += whole_pages(tensor);
  const Descriptor file(open(folder, O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (file.get() < 0 || !is_disk_with_room(file.get(), bytes) || !write_all(file.get(), tensors))
    return nullptr;
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (pages == MAP_FAILED) return nullptr;

  const std::shared_ptr<std::byte> mapping(static_cast<std::byte*>(pages),
                                           [bytes](std::byte* start) {
                                             const std::scoped_lock lock(mappings_mutex);
                                             mappings().erase(start + bytes);
                                             munmap(start, bytes);
                                           });
  const std::scoped_lock lock(mappings_mutex);
  mappings().emplace(mapping.get() + bytes, mapping.get());
  return mapping;
}

}  // namespace

std::optional<std::vector<Tensor>> copy_to_disk(std::span<const Tensor> tensors) {
  // /var/tmp is on a disk even where /tmp is not.
  const char* folder = std::getenv("TMPDIR");
  const auto mapping = map_copies(tensors, folder != nullptr ? folder : "/var/tmp");
  if (!mapping) return std::nullopt;
  std::vector<Tensor> copies;
  std::byte* start = mapping.get();
  for (const Tensor& tensor : tensors) {
    copies.emplace_back(start, tensor.dtype(), tensor.shape(), mapping);
    start += whole_pages(tensor);
  }
  return copies;
}

// A fault maps the pages around it too, so the whole file is taken out.
void page_out(const void* address) {
  const auto* data = static_cast<const std::byte*>(address);
  const std::scoped_lock lock(mappings_mutex);
  const auto found = mappings().upper_bound(data);
  if (found == mappings().end() || std::less{}(data, found->second)) return;
  const auto [end, start] = *found;
  madvise(start, end - start, MADV_DONTNEED);
}

}  // namespace canela::runtime
