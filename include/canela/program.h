#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "canela/export.h"

namespace canela {
namespace ir {
class Graph;
}

/// An immutable tensor program, from a Builder or from text. Cheap to copy.
class CANELA_API Program {
 public:
  /// Reads the text IR that `to_text` writes.
  static Program from_text(std::string_view text);
  std::string to_text() const;

 private:
  friend struct Access;
  explicit Program(std::shared_ptr<const ir::Graph> graph) : graph_(std::move(graph)) {}

  std::shared_ptr<const ir::Graph> graph_;
};

}  // namespace canela
