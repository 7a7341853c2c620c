// The gradients of scatters, scans and products. A zero factor gives no NaN.
#include "decomp/positions.h"
#include "decomp/primitive_gradients.h"
#include "decomp/sliding.h"

namespace canela::decomp {
namespace {

Value one_if_zero(Value x) { return select(eq(x, 0), 1, x); }
Value counted_if_zero(Value x) { return as(eq(x, 0), x.dtype()); }

// From the product of the factors that are not zero, and the number of those that are.
Value product_of_others(Value factor, Value product, Value zeros) {
  return select(zeros > counted_if_zero(factor), 0, product / one_if_zero(factor));
}

// Along the middle axis, from each element to the last.
Value sums_to_end(Value x) { return reversed(prim::scan(reversed(x, 1), "add"), 1); }

}  // namespace

Value product_gradient(const ir::Node& product, Value g) {
  const prim::ReduceProdOp op{product};
  const Value x = widen(op.x());
  return widen(g) * product_of_others(x, prim::reduce_prod(one_if_zero(x), op.axes()),
                                      sum_over(counted_if_zero(x), op.axes()));
}

Value scatter_gradient(const ir::Node& scatter, bool is_for_updates, Value g) {
  const prim::ScatterOp op{scatter};
  const Value rows = op.indices();
  const Value is_taken = (rows >= 0) & (rows < size_value(g.graph(), g.size(1)));
  const auto at_operand = [&](Value whole) {
    if (!is_for_updates) return whole;
    return select(with_trailing_ones(is_taken, 1),
                  slices_at(never_empty(whole, 1), 1, select(is_taken, rows, 0)), 0);
  };
  // As in Paddle, an update gets a gradient even where a later one replaces it.
  if (op.mode() == "add" || (op.mode() == "set" && is_for_updates)) return at_operand(g);
  if (op.mode() == "set")
    return select(with_trailing_ones(occurrences(rows, g.size(1)) > 0, 1), 0, g);

  const Value own = is_for_updates ? op.updates() : op.x();
  if (op.mode() == "mul") {
    const Value product =
        prim::scatter(one_if_zero(op.x()), rows, one_if_zero(op.updates()), "mul");
    const Value zeros =
        prim::scatter(counted_if_zero(op.x()), rows, counted_if_zero(op.updates()), "add");
    return at_operand(g) * product_of_others(own, at_operand(product), at_operand(zeros));
  }
  const Value best = scatter.result();
  const Value rivals = slices_at(never_empty(best, 1), 1, select(is_taken, rows, 0));
  const Value ties = prim::scatter(as(eq(op.x(), best), g.dtype()), rows,
                                   as(eq(op.updates(), rivals), g.dtype()), "add");
  return select(eq(own, at_operand(best)), at_operand(g / ties), 0);
}

Value scan_gradient(const ir::Node& scan, Value g) {
  const prim::ScanOp op{scan};
  const Value x = op.x();
  if (op.mode() == "add") return sums_to_end(g);
  if (op.mode() == "mul") {
    // Only the first zero has an effect, as if it were 1.
    const Value zeros = prim::scan(counted_if_zero(x), "add");
    const Value products = g * prim::scan(one_if_zero(x), "mul");
    const auto with_zeros = [&](int count) {
      return sums_to_end(select(eq(zeros, count), products, 0));
    };
    return select(eq(zeros, 0), with_zeros(0) / one_if_zero(x),
                  select(eq(x, 0) & eq(zeros, 1), with_zeros(1), 0));
  }
  // Each result comes from the last element so far that equals it.
  const Value places = reshaped(prim::iota(g.graph(), x.numel()), x.shape());
  const Value sources = prim::scan(select(eq(x, scan.result()) | ne(x, x), places, -1), "max");
  return reshaped(scattered(filled(g.graph(), {x.numel()}, 0.0, g.dtype()), 0, flattened(sources),
                            flattened(g), "add"),
                  x.shape());
}

}  // namespace canela::decomp
