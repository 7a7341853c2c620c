// The rules of ops/creation.yaml.
#include <cmath>

#include "decomp/rules.gen.h"
#include "decomp/support/signs.h"
#include "decomp/symbolic_values.h"
#include "ir/interpreter/scalar_eval.h"

namespace canela::decomp::rules {
namespace {

template <class List>
Value literal(Graph& graph, const Ints& shape, const List& values, DType dtype) {
  const Dim count = ir::product(Shape(shape.begin(), shape.end()));
  graph.shapes().require_equal(std::ssize(values), count, "the number of values");
  const Tensor data = ir::make_literal(dtype, shape);
  for (std::int64_t i = 0; i < data.numel(); ++i) ir::store(data, i, values[i]);
  return prim::constant(graph, data);
}

Value sizes_of(Value x, DType dtype) {
  Values sizes;
  for (const Dim& size : x.shape()) {
    sizes.push_back(reshaped(size_value(x.graph(), size, dtype), {1}));
  }
  return sizes.empty() ? filled(x.graph(), {0}, std::int64_t{0}, dtype) : prim::concat(sizes, 0);
}

// The length of a range as a size expression. Throws Unsupported unless all three are integers.
Dim whole_range_length(Value start, Value end, Value step) {
  SymbolicValues symbolic;
  const Dim span = symbolic.elements(end, "'end'")[0] - symbolic.elements(start, "'start'")[0];
  const Dim by = symbolic.elements(step, "'step'")[0];
  const Dim sign = 1 - 2 * is_negative(shapes(step), by);
  shapes(step).require_at_least(by * sign, 1, "the magnitude of 'step'");
  return shapes(step).abbreviate(ceil_div(max(span * sign, 0), by * sign));
}

Dim range_length(Value start, Value end, Value step) {
  const auto first = uniform_value(start);
  const auto last = uniform_value(end);
  const auto stride = uniform_value(step);
  if (stride && ir::as_double(*stride) == 0) fail("expected a step other than 0");
  if (is_float(start.dtype()) && first && last && stride) {
    const auto apply = [&](ir::OpKind kind, Scalar a, Scalar b) {
      return ir::apply(kind, start.dtype(), Scalars{a, b});
    };
    const double steps = std::ceil(ir::as_double(
        apply(ir::OpKind::prim_div, apply(ir::OpKind::prim_sub, *last, *first), *stride)));
    if (!(std::abs(steps) < 0x1p62)) fail("expected a finite range, got {} steps", steps);
    return max(Dim(static_cast<std::int64_t>(steps)), 0);
  }
  try {
    return whole_range_length(start, end, step);
  } catch (const Unsupported&) {
    if (!is_float(start.dtype())) throw;
  }
  const Value steps = prim::ceil((end - start) / step);
  const Value finite = checked(steps, prim::abs(steps) < 0x1p62, "expected a finite range");
  return observed_size(as(larger(finite, 0), i64), "the length of the range");
}

// Column minus row, over the last two axes.
Value diagonal_offsets(Graph& graph, const Shape& shape) {
  return iota_along(graph, shape, shape.size() - 1) - iota_along(graph, shape, shape.size() - 2);
}

}  // namespace

Value cast(Value x, DType dtype) { return as(x, dtype); }
Value assign(Value x) { return x; }
Value assign_out(Value x, Value /*output*/) { return x; }

Value assign_value(Graph& graph, const Ints& shape, DType dtype, const Scalars& values) {
  return literal(graph, shape, values, dtype);
}

Value assign_value_over(Value output, const Ints& shape, DType dtype, const Scalars& values) {
  return literal(output.graph(), shape, values, dtype);
}

Value full(Graph& graph, const Shape& shape, Scalar value, DType dtype) {
  return filled(graph, shape, value, dtype);
}

Value full_over(Value output, const Shape& shape, Scalar value, DType dtype) {
  return filled(output.graph(), shape, value, dtype);
}

Value full_like(Value x, Value value, std::optional<DType> dtype) {
  return broadcast_to(as(value, dtype.value_or(x.dtype())), x.shape());
}

Value full_batch_size_like(Value input, const Shape& shape, Scalar value, DType dtype,
                           std::int64_t input_dim_idx, std::int64_t output_dim_idx) {
  const Dim batch = input.size(checked_axis(input_dim_idx, input.rank()));
  return filled(input.graph(), with_size(shape, checked_axis(output_dim_idx, shape.size()), batch),
                value, dtype);
}

Value full_with_tensor(Value value, const Shape& shape, DType dtype) {
  return broadcast_to(as(only_element(value, "'value'"), dtype), shape);
}

Value full_int_array(Graph& graph, const Ints& value, DType dtype) {
  return literal(graph, {std::ssize(value)}, value, dtype);
}

Value empty(Graph& graph, const Shape& shape, DType dtype) {
  return filled(graph, shape, std::int64_t{0}, dtype);
}

Value fill(Value x, Value value) { return full_like(x, value, {}); }

Value arange(Graph& graph, Value start, Value end, Value step, DType dtype) {
  const DType exact = is_float(dtype) ? widened(dtype) : i64;
  start = as(start, exact);
  step = as(step, exact);
  const Dim length = range_length(start, as(end, exact), step);
  Value values = as(prim::iota(graph, length), exact);
  if (!is_always(step, 1)) values = values * step;
  return as(is_always(start, 0) ? values : values + start, dtype);
}

// Counts from the nearer end, so that both ends are exact.
Value linspace(Graph& graph, Value start, Value stop, const Dim& number, DType dtype) {
  start = as(as(start, dtype), f64);
  stop = as(as(stop, dtype), f64);
  const Value last = size_value(graph, max(number - 1, 1), f64);
  const Value step = (stop - start) / last;
  const Value i = as(prim::iota(graph, number), f64);
  return as(select(2 * i < last, start + step * i, stop - step * (last - i)), dtype);
}

Value logspace(Graph& graph, Value start, Value stop, const Dim& num, Value base, DType dtype) {
  const Value exponents = linspace(graph, as(start, dtype), as(stop, dtype), num, f64);
  return as(binary(prim::pow, as(as(base, dtype), f64), exponents), dtype);
}

Values meshgrid(const Values& inputs) {
  Shape shape;
  for (const Value input : inputs) {
    if (input.rank() > 1) fail("expected inputs of rank 0 or 1, got {}", input.type().str());
    shape.push_back(input.numel());
  }
  Values grids;
  for (std::size_t axis = 0; axis < inputs.size(); ++axis) {
    const Shape line = with_size(Shape(shape.size(), 1), axis, shape[axis]);
    grids.push_back(broadcast_to(reshaped(inputs[axis], line), shape));
  }
  return grids;
}

Value one_hot(Value x, const Dim& num_classes) {
  const Value classes = prim::iota(x.graph(), num_classes);
  // The gather changes nothing, but rejects a class out of range.
  const Value checked = prim::gather(classes, {indices(x, "x")});
  return as(eq(reshaped(checked, spliced(x.shape(), x.rank(), 0, {1})), classes), f32);
}

Value sequence_mask(Value x, const Dim& max_len, DType out_dtype) {
  const Value lengths = is_float(x.dtype()) ? as(x, f64) : as(x, i64);
  Dim width = max_len;
  if (!shapes(x).decide_at_least(max_len, 0, /*likely=*/true)) {
    const Value longest = larger(max_over(lengths, axis_range(0, x.rank())), 0);
    width = observed_size(as(longest, i64), "the longest sequence");
  }
  const Value positions = as(prim::iota(x.graph(), width), lengths.dtype());
  return as(positions < unsqueeze(lengths, {-1}), out_dtype);
}

Value shard_index(Value input, std::int64_t index_num, std::int64_t nshards, std::int64_t shard_id,
                  std::int64_t ignore_value) {
  if (index_num < 1 || shard_id < 0 || shard_id >= nshards) {
    fail("expected one of several shards of at least 1 index, got shard {} of {} of {}", shard_id,
         nshards, index_num);
  }
  const std::int64_t size = ((index_num - 1) / nshards) + 1;
  Value index = indices(input, "input");
  index =
      checked(index, (index >= 0) & (index < index_num), "expected an index in [0, {})", index_num);
  const Value within = index - (shard_id * size);
  return as(select((within >= 0) & (within < size), within, ignore_value), input.dtype());
}

Value eye(Graph& graph, const Dim& num_rows, const Dim& num_columns, DType dtype) {
  const Dim columns = num_columns == -1 ? num_rows : num_columns;
  return as(eq(diagonal_offsets(graph, {num_rows, columns}), 0), dtype);
}

Value tril(Value x, const Dim& diagonal) {
  require_min_rank(x, 2, "x");
  return select(diagonal_offsets(x.graph(), x.shape()) <= size_value(x.graph(), diagonal), x, 0);
}

Value triu(Value x, const Dim& diagonal) {
  require_min_rank(x, 2, "x");
  return select(diagonal_offsets(x.graph(), x.shape()) >= size_value(x.graph(), diagonal), x, 0);
}

Value shape(Value input) { return sizes_of(input, i32); }
Value shape64(Value input) { return sizes_of(input, i64); }
Value numel(Value x) { return size_value(x.graph(), x.numel()); }

}  // namespace canela::decomp::rules
