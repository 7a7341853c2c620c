// Values as bytes, in a form that only the same version of Canela reads back. One function lists a
// type's fields for both directions, so the two cannot disagree.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include "ir/graph.h"

namespace canela::driver {

/// Writes values, or reads them over those that it is given. For a class of its own it calls
/// `transfer(archive, value)`, which must pass it each field.
class Archive {
 public:
  /// Nodes are written as their positions in `graph`.
  explicit Archive(const ir::Graph& graph);
  /// An archive that reads.
  Archive(const ir::Graph& graph, std::string_view bytes) : graph_(graph), unread_(bytes) {}

  template <class... Values>
  void operator()(Values&... values) {
    (take(values), ...);
  }

  const std::string& written() const { return written_; }

 private:
  template <class T>
  void take(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      take_bytes(&value, sizeof(value));
    } else {
      transfer(*this, value);
    }
  }

  template <class T>
  void take(std::vector<T>& values) {
    values.resize(taken(values.size()));
    for (T& value : values) take(value);
  }

  template <class T>
  void take(std::optional<T>& value) {
    if (!taken(value.has_value())) return;
    if (!value) value.emplace();
    take(*value);
  }

  template <class First, class Second>
  void take(std::pair<First, Second>& pair) {
    (*this)(pair.first, pair.second);
  }

  void take(std::string& text);
  void take(const ir::Node*& node);
  void take(ir::Dim& dim);

  /// What is written in place of `value`.
  template <class T>
  T taken(T value) {
    take(value);
    return value;
  }

  ir::Dim taken_atom(const ir::AtomRef& atom);
  void take_bytes(void* bytes, std::size_t count);

  const ir::Graph& graph_;
  /// Unset while writing.
  std::optional<std::string_view> unread_;
  std::string written_;
  std::unordered_map<const ir::Node*, std::size_t> node_positions_;
  // An atom is written once, and then by its number.
  std::vector<ir::Dim> atoms_;
  std::unordered_map<ir::Dim, std::size_t> atom_numbers_;
};

}  // namespace canela::driver
