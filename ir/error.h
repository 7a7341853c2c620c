#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <utility>

#include "canela/error.h"

namespace canela {

/// Reports a fault in the user's program or data.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

/// Throws the message of a failed `prim.check`, with `limit` in place of its first `{}`.
[[noreturn]] inline void fail_with_limit(std::string message, std::int64_t limit) {
  if (const auto at = message.find("{}"); at != std::string::npos)
    message.replace(at, 2, std::to_string(limit));
  throw Error(message);
}

/// Reports a fault in Canela itself.
template <class... Args>
[[noreturn]] void internal_error(fmt::format_string<Args...> format, Args&&... args) {
  throw Error("internal error in Canela: " + fmt::format(format, std::forward<Args>(args)...));
}

/// The program is valid, but Canela cannot compile one of its ops.
class CANELA_API Unsupported : public Error {
 public:
  explicit Unsupported(const std::string& message, int position = -1)
      : Error(message), position_(position) {}

  /// The op's `Origin::position`, or -1.
  int position() const { return position_; }

 private:
  int position_;
};

template <class... Args>
[[noreturn]] void unsupported(fmt::format_string<Args...> format, Args&&... args) {
  throw Unsupported(fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace canela
