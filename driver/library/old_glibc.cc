// Debian's LLVM calls arc4random, which is new in glibc 2.36. With this private copy, the library
// also loads on Ubuntu 22.04 and RHEL 9.
#include <sys/random.h>

#include <cerrno>
#include <cstdint>

extern "C" std::uint32_t arc4random() noexcept {
  std::uint32_t bits = 0;
  while (getrandom(&bits, sizeof bits, 0) < 0 && errno == EINTR) {
  }
  return bits;
}
