// The meaning of each routine, written to be plainly right rather than fast.
#include "ir/routine_eval.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ir/error.h"
#include "ir/prim.gen.h"
#include "ir/reduction.h"
#include "ir/scalar_eval.h"

namespace canela::ir {
namespace {

// NaN comes last.
bool precedes(Scalar a, Scalar b) {
  return a < b || (std::isnan(as_double(b)) && !std::isnan(as_double(a)));
}

void scatter(const Tensor& result, const Tensor& x, const Tensor& indices, const Tensor& updates,
             std::optional<OpKind> combine) {
  const std::int64_t rows = x.shape()[1];
  const std::int64_t width = x.shape()[2];
  for (std::int64_t i = 0; i < x.numel(); ++i) store(result, i, load(x, i));
  for (std::int64_t i = 0; i < updates.numel(); ++i) {
    const auto row = std::get<std::int64_t>(load(indices, i / width % indices.numel()));
    if (row < 0 || row >= rows) continue;
    const std::int64_t at = (i / width / indices.numel() * rows + row) * width + i % width;
    const Scalar update = load(updates, i);
    store(result, at, combine ? apply(*combine, x.dtype(), {{load(result, at), update}}) : update);
  }
}

void scan(const Tensor& result, const Tensor& x, OpKind combine) {
  const DType wide = is_float(x.dtype()) ? f64 : i64;
  const std::int64_t width = x.shape()[2];
  Scalars totals(width);
  for (std::int64_t i = 0; i < x.numel(); ++i) {
    Scalar& total = totals[i % width];
    if (i / width % x.shape()[1] == 0) total = identity_of(combine, x.dtype());
    total = apply(combine, wide, {{total, load(x, i)}});
    store(result, i, total);
  }
}

void sort_rows(const Tensor& result, const Tensor& keys, bool descending) {
  const std::int64_t count = result.shape()[1];
  Ints order(keys.shape()[1]);
  for (std::int64_t row = 0; row < keys.shape()[0]; ++row) {
    const auto key = [&](std::int64_t i) { return load(keys, row * std::ssize(order) + i); };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, [&](std::int64_t a, std::int64_t b) {
      if (precedes(key(a), key(b))) return !descending;
      return precedes(key(b), key(a)) ? descending : a < b;
    });
    for (std::int64_t i = 0; i < count; ++i) store(result, row * count + i, order[i]);
  }
}

// By halving, as the back ends do, so that all agree on keys that are out of order.
void search_rows(const Tensor& result, const Tensor& keys, const Tensor& values, bool right) {
  const std::int64_t length = keys.shape()[1];
  for (std::int64_t i = 0; i < values.numel(); ++i) {
    const Scalar value = load(values, i);
    std::int64_t low = 0;
    for (std::int64_t high = length; low < high;) {
      const std::int64_t middle = (low + high) / 2;
      const Scalar key = load(keys, i / values.shape()[1] * length + middle);
      if (right ? !precedes(value, key) : precedes(key, value)) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    store(result, i, low);
  }
}

void nonzero(const Tensor& result, const Tensor& mask) {
  std::int64_t found = 0;
  for (std::int64_t i = 0; i < mask.numel() && found < result.numel(); ++i) {
    if (as_double(load(mask, i)) != 0) store(result, found++, i);
  }
  while (found < result.numel()) store(result, found++, std::int64_t{0});
}

}  // namespace

void evaluate_routine(const Tensor& result, const Operation& operation,
                      std::span<const Tensor> operands) {
  switch (operation.kind) {
    case OpKind::prim_scatter:
      return scatter(result, operands[0], operands[1], operands[2],
                     combiner_named(prim::ScatterOp{operation}.mode()));
    case OpKind::prim_scan:
      return scan(result, operands[0], *combiner_named(prim::ScanOp{operation}.mode()));
    case OpKind::prim_sort:
      return sort_rows(result, operands[0], prim::SortOp{operation}.descending());
    case OpKind::prim_search:
      return search_rows(result, operands[0], operands[1], prim::SearchOp{operation}.right());
    case OpKind::prim_nonzero:
      return nonzero(result, operands[0]);
    default:
      internal_error("cannot run {}", operation.info().name);
  }
}

}  // namespace canela::ir
