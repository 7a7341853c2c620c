// The gradients of scatters, scans, products and recurrences. A zero factor gives no NaN.
#include "decomp/autodiff/primitive_gradients.h"
#include "decomp/support/positions.h"
#include "decomp/support/sliding.h"
#include "ir/cell.h"

namespace canela::decomp {
namespace {

Value one_if_zero(Value x) { return select(eq(x, 0), 1, x); }
Value counted_if_zero(Value x) { return as(eq(x, 0), x.dtype()); }

// The product of all factors but `factor`, given that of the nonzero ones and the count of zeros.
Value product_of_others(Value factor, Value product, Value zeros) {
  return select(zeros > counted_if_zero(factor), 0, product / one_if_zero(factor));
}

// Suffix sums along the middle axis.
Value sums_to_end(Value x) { return reversed(prim::scan(reversed(x, 1), "add"), 1); }

// The hidden state before each time step. The reverse direction starts at a sequence's own end.
Value states_before(prim::RecurOp recur, Value result) {
  const Dim steps = recur.inputs().size(0);
  const Value first = slice_along(recur.state(), 0, 0, 1);
  const Value outputs = joined({first, slice_along(result, 0, 0, steps), first}, 0);
  const Value forward = slice_along(outputs, 0, 0, steps);
  if (forward.size(2) == 1) return forward;
  const Value is_start = iota_along(forward.graph(), forward.shape(), 0) + 1 >=
                         reshaped(recur.lengths(), {1, forward.size(1), 1, 1});
  const Value backward = select(is_start, first, slice_along(outputs, 0, 2, steps));
  return joined({slice_along(forward, 2, 0, 1), slice_along(backward, 2, 1, 1)}, 2);
}

}  // namespace

// Every operand builds the same `recur_back`, and simplifying leaves one.
Value recurrence_gradient(const ir::Node& node, std::size_t operand, Value g) {
  const prim::RecurOp recur{node};
  enum Operand : std::uint8_t { kInputs, kWeights, kBias, kState };
  const ir::Cell cell = ir::cell_named(recur.cell());
  const Value inputs = recur.inputs();
  const Dim steps = inputs.size(0);
  const Dim h = recur.state().size(3);
  const Value previous = states_before(recur, node.result());
  const Value terms = reshaped(previous, spliced(previous.shape(), 3, 0, {1}));
  const Value shares =
      reshaped(prim::contract(terms, with_rank(recur.weights(), 5), {4}), inputs.shape()) +
      recur.bias();
  const Value back = prim::recur_back(inputs, shares, previous, recur.weights(), recur.state(),
                                      recur.lengths(), g, recur.cell());
  if (operand == kState) {
    const Value last = slice_along(slice_along(back, 0, steps, 1), 3, 0, recur.state().size(0) * h);
    return moved_axis(reshaped(last, {inputs.size(1), inputs.size(2), recur.state().size(0), h}), 2,
                      0);
  }
  const Value slopes = slice_along(back, 0, 0, steps);
  if (operand == kInputs) return slice_along(slopes, 3, 0, inputs.size(3));
  const Value of_shares =
      cell == ir::Cell::gru
          ? joined({slice_along(slopes, 3, 0, 2 * h), slice_along(slopes, 3, 3 * h, h)}, 3)
          : slopes;
  if (operand == kBias) return of_shares;
  return prim::contract(with_trailing_ones(of_shares, 1), terms, {0, 1});
}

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
