#include "frontend/input_file.h"

#include <cerrno>
#include <nlohmann/json.hpp>
#include <system_error>

#include "frontend/file_kind.h"
#include "ir/interrupt.h"

namespace canela::frontend {

InputFile::InputFile(const std::filesystem::path& path) {
  // `file_size` fails for a pipe, on which `open` would block.
  std::error_code error;
  left_ = std::filesystem::file_size(path, error);
  if (error == std::errc::not_supported) fail("it is not a regular file");
  if (error) fail("cannot read it: {}", error.message());
  stream_.open(path, std::ios::binary);
  if (!stream_) fail("cannot read it: {}", std::generic_category().message(errno));
  refuse_foreign_format(head_of(path));
}

void InputFile::expect(std::uint64_t bytes) const {
  if (bytes > left_) fail("the file ends early: expected {} more bytes, got {}", bytes, left_);
}

void InputFile::read(void* into, std::uint64_t bytes) {
  check_interrupt();
  expect(bytes);
  if (!stream_.read(static_cast<char*>(into), static_cast<std::streamsize>(bytes)))
    fail("it could not be read to its end");
  left_ -= bytes;
}

std::string InputFile::read(std::uint64_t bytes) {
  expect(bytes);
  std::string text(bytes, '\0');
  read(text.data(), bytes);
  return text;
}

std::string valid_text(std::string_view bytes) {
  using nlohmann::json;
  return json::parse(json(bytes).dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace canela::frontend
