#include "passes/layout/axis_order.h"

#include <algorithm>
#include <numeric>

#include "ir/prim.gen.h"

namespace canela::passes {
namespace {

using namespace ir;
using enum OpKind;

// A group ends wherever the sizes so far have the same product on both sides.
std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to) {
  const Ints to_axes = long_axes(to);
  Shape to_products;
  for (const std::int64_t axis : to_axes) {
    to_products.push_back(to_products.empty() ? to[axis] : to_products.back() * to[axis]);
  }
  std::vector<AxisGroup> groups(1);
  std::ptrdiff_t taken = 0;
  Dim product = 1;
  for (const std::int64_t axis : long_axes(from)) {
    groups.back().from.push_back(axis);
    product = product * from[axis];
    const auto match = std::find(to_products.begin() + taken, to_products.end(), product);
    if (match == to_products.end()) continue;
    const std::ptrdiff_t end = match + 1 - to_products.begin();
    groups.back().to.assign(to_axes.begin() + taken, to_axes.begin() + end);
    groups.emplace_back();
    taken = end;
  }
  groups.back().to.assign(to_axes.begin() + taken, to_axes.end());
  if (groups.back().from.empty() && groups.back().to.empty()) groups.pop_back();
  return groups;
}

// Extends `partial` to a full order. The axes that it leaves out keep their row-major place.
Order completed(const Order& partial, std::size_t rank) {
  Order order = row_major(rank);
  auto next = partial.begin();
  for (std::int64_t& axis : order) {
    if (std::ranges::count(partial, axis) != 0) axis = *next++;
  }
  return order;
}

Order follow(const Order& order, const std::vector<AxisGroup>& groups, Ints AxisGroup::* source,
             Ints AxisGroup::* target) {
  Order result;
  std::vector<bool> is_placed(groups.size());
  for (const std::int64_t axis : order) {
    for (std::size_t i = 0; i < groups.size(); ++i) {
      if (is_placed[i] || std::ranges::count(groups[i].*source, axis) == 0) continue;
      is_placed[i] = true;
      result.insert(result.end(), (groups[i].*target).begin(), (groups[i].*target).end());
    }
  }
  return result;
}

}  // namespace

Order row_major(std::size_t rank) {
  Order order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order inverse(const Order& order) {
  Order places(order.size());
  for (std::int64_t place = 0; place < std::ssize(order); ++place) places[order[place]] = place;
  return places;
}

Order long_axes(Order order, const Shape& shape) {
  std::erase_if(order, [&](std::int64_t axis) { return shape[axis] == 1; });
  return order;
}

Ints long_axes(const Shape& shape) { return long_axes(row_major(shape.size()), shape); }

bool obeys(const Order& order, const Order& partial) {
  auto next = partial.begin();
  for (const std::int64_t axis : order) {
    if (next != partial.end() && *next == axis) ++next;
  }
  return next == partial.end();
}

AxisMap::AxisMap(const Node& node) : node_(node) {
  const Value x = node.operands[0][0];
  if (node.kind == prim_reshape) {
    groups_ = reshape_groups(x.shape(), node.result().shape());
    return;
  }
  const Ints from =
      node.kind == prim_transpose ? prim::TransposeOp{node}.perm() : row_major(x.rank());
  for (std::int64_t to = 0; to < std::ssize(from); ++to) groups_.push_back({{from[to]}, {to}});
}

Order AxisMap::forward(const Order& operand) const {
  Order order =
      completed(follow(operand, groups_, &AxisGroup::from, &AxisGroup::to), node_.result().rank());
  if (node_.kind == prim_window) {
    // The appended axes come in the order of those that they slide along.
    const Ints& axes = prim::WindowOp{node_}.axes();
    const Order places = inverse(order);
    const std::int64_t rank = std::ssize(groups_);
    std::ranges::sort(order.begin() + rank, order.end(), {},
                      [&](std::int64_t axis) { return places[axes[axis - rank]]; });
  }
  return order;
}

Order AxisMap::backward(const Order& result) const {
  return completed(follow(result, groups_, &AxisGroup::to, &AxisGroup::from),
                   node_.operands[0][0].rank());
}

}  // namespace canela::passes
