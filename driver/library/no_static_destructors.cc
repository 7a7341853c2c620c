// A process may exit while another of its threads is compiling, so the library's static objects,
// most of which are LLVM's, must stay whole to the end. Compilers register their destructors with
// this function, and this private copy drops them.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" int __cxa_atexit(void (* /*destructor*/)(void*), void* /*object*/,
                            void* /*library*/) noexcept {
  return 0;
}
