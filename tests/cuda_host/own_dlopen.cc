// Preloaded before the sanitizer, whose `dlopen` hides the caller from the dynamic loader. Paddle
// and others would then miss the libraries that they find through their own run path.
#include <dlfcn.h>

// Under another name, because the header's `noexcept` forbids a tail call.
void* own_dlopen(const char* file, int mode) asm("dlopen");

void* own_dlopen(const char* file, int mode) {
  // Only the C library's has a version.
  const auto real =
      reinterpret_cast<decltype(&own_dlopen)>(dlvsym(RTLD_NEXT, "dlopen", "GLIBC_2.34"));
  [[clang::musttail]] return real(file, mode);
}
