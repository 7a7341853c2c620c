#pragma once

#include <optional>
#include <vector>

#include "canela/builder.h"
#include "ir/graph.h"

namespace canela::driver {

ir::Shape to_shape(const std::vector<Size>& sizes);

/// Turns the arguments of a public op function into an op. They come in the order of the op's
/// definition: operands, then attributes.
class OpCall {
 public:
  /// With no `draft`, the op joins the program of its operands.
  explicit OpCall(ir::OpKind kind, Draft* draft = nullptr);
  ~OpCall();

  OpCall& operand(const Value& value);
  OpCall& operand(const std::vector<Value>& values);

  OpCall& attribute(ir::Attribute value);
  OpCall& attribute(const Number& number);
  OpCall& attribute(const std::vector<Number>& numbers);
  OpCall& attribute(const Size& size);
  OpCall& attribute(const std::vector<Size>& sizes);
  OpCall& attribute(const Operand& operand);

  /// For the types that an attribute holds as they are.
  template <class T>
  OpCall& attribute(const T& value) {
    return attribute(ir::Attribute(value));
  }
  template <class T>
  OpCall& attribute(const std::optional<T>& value) {
    return value ? attribute(*value) : attribute(ir::Attribute());
  }

  std::vector<Value> results();
  Value result();

 private:
  void fill(std::size_t slot, const Value& value);

  ir::Operation operation_;
  Draft* draft_;
  std::size_t next_slot_ = 0;
};

}  // namespace canela::driver
