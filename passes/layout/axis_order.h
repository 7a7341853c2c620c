#pragma once

#include <vector>

#include "ir/graph.h"

namespace canela::passes {

/// Axes from the outermost in memory to the innermost. A partial order leaves some out.
using Order = ir::Ints;

/// 0, 1, ..., rank - 1.
Order row_major(std::size_t rank);
Order inverse(const Order& order);
/// The axes of `order` whose size is not 1. The place of the others changes no address.
Order long_axes(Order order, const ir::Shape& shape);
ir::Ints long_axes(const ir::Shape& shape);
/// Whether `order` has the axes of `partial` in the same sequence.
bool obeys(const Order& order, const Order& partial);

template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Order& order) {
  std::vector<T> result;
  result.reserve(order.size());
  for (const std::int64_t axis : order) result.push_back(items[axis]);
  return result;
}

/// Axes of an op's operand, and the axes of its result that hold the same elements.
struct AxisGroup {
  ir::Ints from;
  ir::Ints to;
};

/// How an op relates the axes of its first operand to those of its result. A reshape has groups as
/// small as can be proved, without the axes of size 1. Other ops have one for each operand axis.
class AxisMap {
 public:
  explicit AxisMap(const ir::Node& node);

  const std::vector<AxisGroup>& groups() const { return groups_; }
  /// Map an order of the operand's axes to a full order of the result's, and the reverse. A group
  /// stays together, at the place of its outermost axis.
  Order forward(const Order& operand) const;
  Order backward(const Order& result) const;

 private:
  const ir::Node& node_;
  std::vector<AxisGroup> groups_;
};

}  // namespace canela::passes
