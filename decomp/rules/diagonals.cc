// The rules of ops/diagonals.yaml.
#include <algorithm>

#include "decomp/rules.gen.h"

namespace canela::decomp::rules {
namespace {

// One diagonal of two axes of a tensor.
class Diagonal {
 public:
  Diagonal(std::size_t rank, std::int64_t offset, std::int64_t rows, std::int64_t columns)
      : axes_(distinct_axes({rows, columns}, rank)),
        rows_(checked_axis(rows, rank)),
        columns_(checked_axis(columns, rank)),
        first_row_(ir::max(-Dim(offset), 0)),
        first_column_(ir::max(Dim(offset), 0)) {}

  // The other axes of `whole`, and then the diagonal's length.
  Shape shape_in(const Shape& whole) const {
    Shape shape = without_axes(whole, axes_);
    shape.push_back(
        ir::max(ir::min(whole[rows_] - first_row_, whole[columns_] - first_column_), 0));
    return shape;
  }

  // The inverse of `shape_in`: the smallest square matrices whose diagonals have `shape`.
  Shape shape_around(Shape shape) const {
    const Dim side = shape.back() + first_row_ + first_column_;
    shape.pop_back();
    for (const std::int64_t axis : axes_) shape = spliced(shape, axis, 0, {side});
    return shape;
  }

  Value read(Value x) const {
    Graph& graph = x.graph();
    const Shape shape = shape_in(x.shape());
    Values at;
    at.reserve(x.rank());
    for (std::size_t axis = 0; axis + 1 < shape.size(); ++axis) {
      at.push_back(iota_along(graph, shape, axis));
    }
    const Value position = iota_along(graph, shape, shape.size() - 1);
    for (const std::size_t axis : axes_) {
      at.insert(at.begin() + axis,
                position + size_value(graph, axis == rows_ ? first_row_ : first_column_));
    }
    return gathered(x, at, shape);
  }

  // x with `values` on the diagonal. They are laid along the columns and broadcast over the rows.
  Value written(Value x, Value values) const {
    Graph& graph = x.graph();
    const std::size_t last = values.rank() - 1;
    const Value padded = prim::window(values, axis_range(last, last + 1), {-first_column_}, {1},
                                      {x.size(columns_)}, {1}, {1}, std::int64_t{0});
    Ints perm = axis_range(0, last);
    for (const std::size_t axis : axes_) {
      perm.insert(perm.begin() + axis, static_cast<std::int64_t>(axis == rows_ ? last + 1 : last));
    }
    const Value offsets =
        iota_along(graph, x.shape(), columns_) - iota_along(graph, x.shape(), rows_);
    return select(eq(offsets, size_value(graph, first_column_ - first_row_)),
                  permuted(padded, perm), x);
  }

 private:
  Ints axes_;  // Ascending.
  std::size_t rows_;
  std::size_t columns_;
  Dim first_row_;
  Dim first_column_;
};

Value embedded(Value values, const Diagonal& line, double background) {
  return line.written(
      filled(values.graph(), line.shape_around(values.shape()), background, values.dtype()),
      values);
}

// How many elements of a matrix lie on or below a diagonal.
Dim lower_count(const Dim& rows, const Dim& columns, const Dim& offset) {
  const auto triangle = [](const Dim& side) { return floor_div(ir::max(side, 0) * (side + 1), 2); };
  const Dim near = ir::min(ir::max(offset, -rows), columns);
  return triangle(rows + near) - triangle(near) - triangle(rows + near - columns);
}

Value all_true(Graph& graph, std::int64_t rows, std::int64_t columns) {
  graph.shapes().require_at_least(std::min(rows, columns), 0, "the size of the matrix");
  return filled(graph, {rows, columns}, std::int64_t{1}, boolean);
}

Value rows_and_columns(Value mask, const Dim& count, DType dtype) {
  const Value flat = with_rank(prim::nonzero(reshaped(mask, {mask.numel()}), count), 2);
  const Value width = size_value(mask.graph(), ir::max(mask.size(1), 1));
  return as(joined({flat / width, flat % width}, 0), dtype);
}

}  // namespace

Value diagonal(Value x, std::int64_t offset, std::int64_t axis1, std::int64_t axis2) {
  require_min_rank(x, 2, "x");
  return Diagonal(x.rank(), offset, axis1, axis2).read(x);
}

Value trace(Value x, std::int64_t offset, std::int64_t axis1, std::int64_t axis2) {
  return sum(diagonal(x, offset, axis1, axis2), {-1}, false, x.dtype());
}

Value diag(Value x, std::int64_t offset, double padding_value) {
  if (x.rank() > 2) fail("expected 'x' of rank 2 or less, got {}", x.type().str());
  const Diagonal line(2, offset, 0, 1);
  return x.rank() == 2 ? line.read(x) : embedded(with_rank(x, 1), line, padding_value);
}

Value diag_embed(Value input, std::int64_t offset, std::int64_t dim1, std::int64_t dim2) {
  require_min_rank(input, 1, "input");
  return embedded(input, Diagonal(input.rank() + 1, offset, dim1, dim2), 0);
}

Value fill_diagonal_tensor(Value x, Value y, std::int64_t offset, std::int64_t dim1,
                           std::int64_t dim2) {
  require_min_rank(x, 2, "x");
  require_same_dtype(x, y);
  const Diagonal line(x.rank(), offset, dim1, dim2);
  return line.written(x, reshaped(y, line.shape_in(x.shape())));
}

Value tril_indices(Graph& graph, std::int64_t rows, std::int64_t cols, std::int64_t offset,
                   DType dtype) {
  const Value mask = tril(all_true(graph, rows, cols), offset);
  return rows_and_columns(mask, lower_count(rows, cols, offset), dtype);
}

Value triu_indices(Graph& graph, std::int64_t row, std::int64_t col, std::int64_t offset,
                   DType dtype) {
  const Value mask = triu(all_true(graph, row, col), offset);
  return rows_and_columns(mask, lower_count(col, row, -Dim(offset)), dtype);
}

}  // namespace canela::decomp::rules
