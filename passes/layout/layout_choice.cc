// Layout assignment by dynamic programming, which is optimal on a tree. A forward sweep finds each
// value's cost in each order of axes, counted in transposed elements. A backward sweep gives each
// op its cheapest order, given those already chosen for its consumers.
#include "passes/layout/layout_choice.h"

#include <algorithm>
#include <optional>

#include "ir/interrupt.h"
#include "ir/prim.gen.h"
#include "ir/reduction.h"
#include "ir/schema.h"
#include "ir/shapes/estimate.h"

namespace canela::passes {
namespace {

using namespace ir;
using enum OpKind;

// Caps the candidate orders of an op, to keep the work linear. Real graphs mix two orders.
constexpr std::size_t kMaxOffers = 4;

struct Offer {
  Order partial;
  double cost;
};

struct State {
  Shape shape;
  /// The cost of transposing the value.
  double price = 0;
  /// What the producers pay, beyond their minimum, to give the value in each candidate order.
  std::vector<Offer> offers;
  double cost_otherwise = 0;
  /// The distinct orders in which consumers read the value.
  std::vector<Order> demands;
  /// How many gathers read the value, as an interpolation's do. One transposition serves them all.
  int gathers = 0;
  bool follows_convolution = false;
  /// Whether a convolution reads the value, directly or through views.
  bool feeds_convolution = false;

  double cost_in(const Order& order) const {
    const auto is_met = [&](const Offer& offer) { return obeys(order, offer.partial); };
    const auto offer = std::ranges::find_if(offers, is_met);
    return offer == offers.end() ? cost_otherwise : offer->cost;
  }

  bool is_same(const Order& a, const Order& b) const { return obeys(a, long_axes(b, shape)); }

  bool is_demanded(const Order& order) const {
    return std::ranges::any_of(demands, [&](const Order& other) { return is_same(order, other); });
  }

  void demand(const Order& order) {
    if (!is_demanded(order)) demands.push_back(order);
  }

  void offer_only_row_major() {
    offers = {{long_axes(shape), 0}};
    cost_otherwise = offers[0].partial.size() > 1 ? price : 0;
  }
};

// A convolution sums over channels and taps, which are its last axes, even if each has size 1. A
// matmul sums over one axis, and the gradient of weights over the first few.
bool is_convolution(const Node& node) {
  if (node.kind != prim_contract) return false;
  const Ints& axes = prim::ContractOp{node}.axes();
  return axes.size() > 1 && std::cmp_equal(axes.back() + 1, node.result().rank());
}

// For these ops it is the operand that is worth transposing: it is no larger, and may be shared.
bool repeats_operand(const Node& node) {
  return node.kind == prim_transpose || node.kind == prim_broadcast || node.kind == prim_window;
}

void add_once(std::vector<Order>& orders, Order order) {
  if (std::ranges::count(orders, order) == 0) orders.push_back(std::move(order));
}

class Chooser {
 public:
  explicit Chooser(const Graph& graph)
      : graph_(graph), states_(graph.value_count()), maps_(graph.nodes().size()) {}

  std::unordered_map<const Node*, Layout> choose() {
    const auto& nodes = graph_.nodes();
    for (const Node* node : nodes) {
      if (node->kind == prim_gather) ++state(node->operands[0][0]).gathers;
    }
    for (const Value input : graph_.inputs()) measure(input).offer_only_row_major();
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      check_interrupt();
      const Node& node = *nodes[i];
      for (const Value result : node.all_results()) measure(result).offer_only_row_major();
      if (is_convolution(node)) state(node.result()).follows_convolution = true;
      if (!works_in_any_order(node)) continue;
      if (could_lose_its_rows(node)) {
        // The other consumers, such as the rest of a softmax, then take the same rows.
        state(node.operands[0][0]).offer_only_row_major();
      } else {
        make_offers(node, maps_[i].emplace(node));
      }
    }

    std::unordered_map<const Node*, Layout> layouts;
    for (const Value result : graph_.results()) state(result).demand(row_major(result.rank()));
    for (std::size_t i = nodes.size(); i-- > 0;) {
      check_interrupt();
      const Node& node = *nodes[i];
      if (const auto& map = maps_[i]) {
        Layout layout = settle(node, *map);
        if (!std::ranges::is_sorted(layout.operand)) layouts.emplace(&node, std::move(layout));
      } else if (is_convolution(node) || node.kind != prim_contract) {
        // A matmul is left out, since it packs its operands from any order.
        for (const Value operand : node.all_operands()) {
          state(operand).demand(row_major(operand.rank()));
          state(operand).feeds_convolution |= is_convolution(node);
        }
      } else {
        for (const Value operand : node.all_operands()) keep_order_of_window(operand);
      }
    }
    return layouts;
  }

 private:
  State& state(Value value) { return states_[value.id()]; }

  // A filter's gradient reads its windows channels-last, as the convolution does.
  void keep_order_of_window(Value operand) {
    while (operand.is(prim_reshape) || operand.is(prim_transpose))
      operand = operand.node()->operands[0][0];
    if (!operand.is(prim_window)) return;
    state(operand).demand(row_major(operand.rank()));
    state(operand).feeds_convolution = true;
  }

  State& measure(Value value) {
    State& own = state(value);
    own.shape = value.shape();
    own.price = 1;
    for (const std::int64_t axis : long_axes(own.shape)) {
      own.price *= std::max(estimate(own.shape[axis]), 2.0);
    }
    return own;
  }

  bool works_in_any_order(const Node& node) {
    if (node.kind == prim_gather) {
      // Resampling keeps each axis in its place, and uneven pooling appends some.
      const Value x = node.operands[0][0];
      const std::size_t rank = node.result().rank();
      return rank == x.rank() || (rank > x.rank() && state(x).follows_convolution);
    }
    return node.info().elementwise || is_view_primitive(node) || node.kind == prim_concat ||
           (combiner_of(node.kind) && node.kind != prim_contract);
  }

  // Whether a candidate order would make a reduction along rows strided. That is allowed only after
  // a convolution, where reducing across channels is as fast.
  bool could_lose_its_rows(const Node& node) {
    const State& x = state(node.operands[0][0]);
    if (!combiner_of(node.kind) || x.follows_convolution) return false;
    const auto ends_in_reduced_axis = [&](const Order& order) {
      return order.empty() || state(node.result()).shape[order.back()] == 1;
    };
    return ends_in_reduced_axis(long_axes(x.shape)) &&
           !std::ranges::all_of(x.offers, ends_in_reduced_axis, &Offer::partial);
  }

  // The orders that a node's operands offer, starting with an operand that follows a convolution.
  std::vector<Order> suggested_orders(const Node& node, const AxisMap& map) {
    Values operands = node.all_operands();
    const auto leader =
        std::ranges::find_if(operands, [&](Value x) { return state(x).follows_convolution; });
    if (leader != operands.end()) std::iter_swap(leader, operands.begin());
    std::vector<Order> orders;
    for (const Value operand : operands) {
      for (const Offer& offer : state(operand).offers) {
        if (orders.size() == kMaxOffers) return orders;
        const bool is_first = operand == node.operands[0][0];
        add_once(orders, map.backward(is_first ? map.forward(offer.partial) : offer.partial));
      }
    }
    return orders;
  }

  double operand_cost(const Node& node, const Layout& layout) {
    double cost = 0;
    for (const Value x : node.all_operands()) {
      const Order& order = layout.of_operand(x);
      // An order that a later consumer reads the operand in is paid for.
      if (!state(x).is_demanded(order)) cost += share_of(node, x) * state(x).cost_in(order);
    }
    return cost;
  }

  double share_of(const Node& node, Value operand) {
    const bool is_source = node.kind == prim_gather && operand == node.operands[0][0];
    return is_source ? 1.0 / state(operand).gathers : 1;
  }

  void make_offers(const Node& node, const AxisMap& map) {
    State& own = state(node.result());
    const State& first = state(node.operands[0][0]);
    if (repeats_operand(node)) own.price = first.price;
    double otherwise = 0;
    for (const Value operand : node.all_operands()) {
      own.follows_convolution |= state(operand).follows_convolution;
      otherwise += share_of(node, operand) * state(operand).cost_otherwise;
    }
    if (node.kind == prim_broadcast) {
      // The repeated axes can go anywhere.
      own.offers = first.offers;
      own.cost_otherwise = first.cost_otherwise;
      return;
    }

    std::vector<Order> orders = suggested_orders(node, map);
    add_once(orders, row_major(first.shape.size()));
    own.offers.clear();
    for (const Order& order : orders) {
      const Layout layout{order, map.forward(order)};
      own.offers.push_back({long_axes(layout.result, own.shape), operand_cost(node, layout)});
    }
    std::ranges::sort(own.offers, {}, &Offer::cost);
    const double least = own.offers.front().cost;
    for (Offer& offer : own.offers) offer.cost -= least;
    // The axes that a reshape splits from one are adjacent in every order of its operand.
    const auto splits = [](const AxisGroup& group) { return group.to.size() > 1; };
    own.cost_otherwise = std::ranges::any_of(map.groups(), splits)
                             ? own.price
                             : std::min(otherwise - least, own.price);
    if (own.offers.front().partial.size() <= 1) own.cost_otherwise = 0;
    std::erase_if(own.offers, [&](const Offer& offer) { return offer.cost >= own.cost_otherwise; });
  }

  Layout settle(const Node& node, const AxisMap& map) {
    const State& own = state(node.result());
    const bool feeds_convolution = own.feeds_convolution && is_view_primitive(node);
    // The first candidate wins a tie. They are listed so that a transposition comes as late as it
    // can, except that the views which feed a convolution keep the order that it needs.
    std::vector<Order> orders;
    if (!own.demands.empty() && !repeats_operand(node) && !feeds_convolution) {
      orders = suggested_orders(node, map);
    }
    for (const Order& demand : own.demands) add_once(orders, map.backward(demand));
    if (!feeds_convolution || own.demands.size() > 1) {
      add_once(orders, row_major(node.operands[0][0].rank()));
      for (Order& order : suggested_orders(node, map)) add_once(orders, std::move(order));
    }
    std::vector<Layout> layouts;
    layouts.reserve(orders.size());
    for (const Order& order : orders) layouts.push_back({order, map.forward(order)});
    Layout best = std::ranges::min(layouts, {}, [&](const Layout& layout) {
      const auto is_unmet = [&](const Order& order) { return !own.is_same(layout.result, order); };
      return operand_cost(node, layout) +
             (own.price * static_cast<double>(std::ranges::count_if(own.demands, is_unmet)));
    });
    for (const Value operand : node.all_operands()) {
      state(operand).demand(best.of_operand(operand));
      state(operand).feeds_convolution |= feeds_convolution;
    }
    return best;
  }

  const Graph& graph_;
  std::vector<State> states_;
  /// By node position. Set only for the nodes that may work in any order.
  std::vector<std::optional<AxisMap>> maps_;
};

}  // namespace

std::unordered_map<const Node*, Layout> choose_layouts(const Graph& graph) {
  return Chooser(graph).choose();
}

}  // namespace canela::passes
