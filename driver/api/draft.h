#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "canela/builder.h"
#include "frontend/graph_builder.h"

namespace canela::driver {

/// The program behind a Builder and its Values.
class Draft : public std::enable_shared_from_this<Draft> {
 public:
  struct Entry {
    ir::Value value;
    DType dtype;
    std::size_t rank;
  };

  static Draft& of(Builder& builder) { return *builder.draft_; }
  /// Null for a null Value.
  static Draft* of(const Value& value) { return value.draft_.get(); }
  static const Entry& entry(const Value& value);

  Value add_input(std::string name, const ir::Type& type);
  /// Adds an op. Returns every slot's results in order, with a null Value for an absent one.
  std::vector<Value> add(ir::Operation operation);
  std::shared_ptr<const ir::Graph> finish(const std::vector<Value>& outputs);

  /// Throws unless `value` belongs to this program. `what` names it for the error.
  ir::Value unwrap(const Value& value, std::string_view what) const;

 private:
  void require_open(std::string_view what) const;
  void require_known_sizes(const ir::Operation& operation) const;
  Value wrap(ir::Value value, ir::Value typed);

  std::shared_ptr<ir::Graph> graph_ = std::make_shared<ir::Graph>();  // Null once finished.
  std::optional<frontend::GraphBuilder> builder_{*graph_};
  std::unordered_set<ir::Dim> input_sizes_;
  std::vector<Entry> entries_;
};

}  // namespace canela::driver
