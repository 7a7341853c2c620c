// The text form of a graph, which docs/text-ir.md describes.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "ir/graph.h"

namespace canela::ir {

inline constexpr int kTextVersion = 1;
inline constexpr std::size_t kMaxTextBytes = std::size_t{1} << 28;

/// With `stored`, each constant's data is appended to it, and the text has only the position.
std::string to_text(const Graph& graph, std::vector<Tensor>* stored = nullptr);

/// Throws an Error that begins with "line:column: ".
std::shared_ptr<Graph> parse_text(std::string_view text, const std::vector<Tensor>& stored = {});

}  // namespace canela::ir
