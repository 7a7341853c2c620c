// A sweep forward works out what each value would cost in each order, counted in transposed
// elements. A sweep back gives each op the order that is cheapest, its consumers' being settled.
// On a tree that is the optimum.
#include "passes/layout/layout_choice.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "ir/interrupt.h"
#include "ir/prim.gen.h"
#include "ir/reduction.h"
#include "ir/schema.h"
#include "ir/shapes/estimate.h"

namespace canela::passes {
namespace {

using namespace ir;
using enum OpKind;

// Keeps the work linear. Real graphs mix two orders.
constexpr std::size_t kMaxOffers = 4;

struct Offer {
  Order partial;
  double cost;
};

struct State {
  Shape shape;
  /// Of transposing it.
  double price = 0;
  /// What its producers pay to give it in an order, beyond the least that they can pay.
  std::vector<Offer> offers;
  double cost_otherwise = 0;
  /// The distinct orders that its consumers read it in.
  std::vector<Order> demands;
  /// The gathers that read it, as the corners of an interpolation do. One transposition serves all.
  int gathers = 0;
  bool follows_convolution = false;
  /// Only views separate it from a convolution.
  bool feeds_convolution = false;

  double cost_in(const Order& order) const {
    const auto is_met = [&](const Offer& offer) { return obeys(order, offer.partial); };
    const auto offer = std::ranges::find_if(offers, is_met);
    return offer == offers.end() ? cost_otherwise : offer->cost;
  }

  bool is_same(const Order& a, const Order& b) const { return obeys(a, long_axes(b, shape)); }

  void demand(const Order& order) {
    const auto is_known = [&](const Order& other) { return is_same(order, other); };
    if (std::ranges::none_of(demands, is_known)) demands.push_back(order);
  }

  void offer_only_row_major() {
    offers = {{long_axes(shape), 0}};
    cost_otherwise = offers[0].partial.size() > 1 ? price : 0;
  }
};

// It sums over channels and taps, which come last, even where there is one of each. A matmul sums
// over one axis, and the gradient of weights over the first few.
bool is_convolution(const Node& node) {
  if (node.kind != prim_contract) return false;
  const Ints& axes = prim::ContractOp{node}.axes();
  return axes.size() > 1 && std::cmp_equal(axes.back() + 1, node.result().rank());
}

// Its operand is what is worth transposing: it is no larger, and others may share it.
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

  // The gradient of a filter wants its windows as the convolution does, with the channels last.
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

  // A reduction along rows stays one. Only after a convolution is one across channels as good.
  bool could_lose_its_rows(const Node& node) {
    const State& x = state(node.operands[0][0]);
    if (!combiner_of(node.kind) || x.follows_convolution) return false;
    const auto ends_in_reduced_axis = [&](const Order& order) {
      return order.empty() || state(node.result()).shape[order.back()] == 1;
    };
    return ends_in_reduced_axis(long_axes(x.shape)) &&
           !std::ranges::all_of(x.offers, ends_in_reduced_axis, &Offer::partial);
  }

  // The orders that its operands suggest, a convolution's first.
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
    for (const Value x : node.all_operands())
      cost += share_of(node, x) * state(x).cost_in(layout.of_operand(x));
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
    // No order of a reshape's operand parts the axes that it splits one into.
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
    // The first of equals wins. A transposition comes as late as it can, but a convolution keeps
    // the views that make it one.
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
  /// For each node that may work in any order.
  std::vector<std::optional<AxisMap>> maps_;
};

}  // namespace

std::unordered_map<const Node*, Layout> choose_layouts(const Graph& graph) {
  return Chooser(graph).choose();
}

}  // namespace canela::passes
