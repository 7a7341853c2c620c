#include "driver/debug/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>

namespace canela::driver {

std::function<void(std::size_t, std::size_t)> progress_printer(std::string verb, std::string noun) {
  using namespace std::chrono_literals;
  using Clock = std::chrono::steady_clock;
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  return [is_terminal, verb = std::move(verb), noun = std::move(noun),
          next = Clock::now() + (is_terminal ? 500ms : 3s)](std::size_t done,
                                                            std::size_t all) mutable {
    if (is_terminal && done == all) std::fputs("\r\x1b[K", stderr);
    if (Clock::now() < next || done == all) return;
    next = Clock::now() + (is_terminal ? 100ms : 3s);
    std::fputs(
        fmt::format("{} {} of {} {}{}", verb, done, all, noun, is_terminal ? "\r" : "\n").c_str(),
        stderr);
  };
}

}  // namespace canela::driver
