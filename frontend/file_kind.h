// Tells files apart by their first bytes, since users name them as they like.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace canela::frontend {

/// How much of a file these functions need.
inline constexpr std::size_t kHeadBytes = 4096;

/// Empty unless a regular file can be read there. Looking into a pipe would take its bytes.
std::string head_of(const std::filesystem::path& path);

enum class FileKind : std::uint8_t { pir, program_desc, weights, text_ir, other };
FileKind kind_of_file(std::string_view head);

/// For a kind of file that is mistaken for a model or its weights: what it is, and what to do.
/// Empty for any other.
std::string_view foreign_format(std::string_view head);
/// Throws with that text, if there is one.
void refuse_foreign_format(std::string_view head);

}  // namespace canela::frontend
