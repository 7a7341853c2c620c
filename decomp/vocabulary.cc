#include "decomp/vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "decomp/symbolic_values.h"

namespace canela::decomp {
namespace {

int category(DType dtype) { return is_float(dtype) ? 2 : static_cast<int>(dtype != boolean); }

DType wider(DType a, DType b) {
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? a : b;
  if (a == b) return a;
  return is_float(a) ? f32 : i16;
}

Value tensor_beside(Operand operand, Value other) {
  return operand.value ? operand.value : prim::scalar(other.graph(), operand.number, other.dtype());
}

}  // namespace

Value as(Value x, DType dtype) { return x.dtype() == dtype ? x : prim::cast(x, dtype); }

DType promoted_dtype(const Values& values) {
  if (values.empty()) fail("expected at least one operand, got none");
  DType dtype = values.front().dtype();
  bool is_0d = true;
  for (const Value value : values) {
    const DType other = value.dtype();
    const bool other_is_0d = value.rank() == 0;
    if (is_0d != other_is_0d && category(dtype) == category(other)) {
      dtype = is_0d ? other : dtype;
    } else if (dtype == other || is_0d || other_is_0d || (is_float(dtype) && is_float(other))) {
      dtype = wider(dtype, other);
    } else {
      fail("expected operands of one dtype, or floating-point ones, got {} and {}", name_of(dtype),
           name_of(other));
    }
    is_0d = is_0d && other_is_0d;
  }
  return dtype;
}

void require_same_dtype(Value x, Value y) {
  if (x.dtype() != y.dtype()) {
    fail("expected operands of one dtype, got {} and {}", x.type().str(), y.type().str());
  }
}

Value floats(Value x, std::string_view name) {
  if (!is_float(x.dtype())) fail("expected floating-point '{}', got {}", name, x.type().str());
  return widen(x);
}

Value indices(Value x, std::string_view name) {
  if (!is_integer(x.dtype())) fail("expected integer '{}', got {}", name, x.type().str());
  return as(x, i64);
}

Value filled(Graph& graph, const Shape& shape, Scalar value, DType dtype) {
  return broadcast_to(prim::scalar(graph, value, dtype), shape);
}

Value size_value(Graph& graph, const Dim& size, DType dtype) {
  if (const auto constant = size.as_constant()) return prim::scalar(graph, *constant, dtype);
  return as(prim::dim(graph, size), dtype);
}

Value iota_along(Graph& graph, const Shape& shape, std::size_t axis) {
  return reshaped(prim::iota(graph, shape[axis]),
                  with_size(Shape(shape.size(), 1), axis, shape[axis]));
}

Value checked(Value x, Value is_valid, const std::string& message, const Dim& limit) {
  return prim::check(x, broadcast_to(is_valid, x.shape()), message, limit);
}

Dim observed_size(Value count, std::string_view what) { return observed(count, false, what); }

void require_rank(Value x, std::size_t rank, std::string_view name) {
  if (x.rank() != rank) fail("expected '{}' of rank {}, got {}", name, rank, x.type().str());
}

void require_min_rank(Value x, std::size_t rank, std::string_view name) {
  if (x.rank() < rank) fail("expected '{}' of rank {} or more, got {}", name, rank, x.type().str());
}

void require_shape(Value x, const Shape& shape, std::string_view name) {
  require_rank(x, shape.size(), name);
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    shapes(x).require_equal(x.size(axis), shape[axis],
                            fmt::format("the size of axis {} of '{}'", axis, name));
  }
}

Value read_as(Value x, const Shape& shape, std::string_view name) {
  if (x.rank() == shape.size()) {
    require_shape(x, shape, name);
    return x;
  }
  shapes(x).require_equal(x.numel(), ir::product(shape),
                          fmt::format("the number of elements in '{}'", name));
  return reshaped(x, shape);
}

std::string shapes_of(const Values& values) {
  std::vector<std::string> texts;
  for (const Value value : values) texts.push_back(shapes(value).describe(value.shape()));
  return fmt::format("{}", fmt::join(texts, " and "));
}

std::size_t checked_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) {
    fail("expected an axis in [{}, {}), got {}", -count, count, axis);
  }
  return axis < 0 ? axis + count : axis;
}

Ints distinct_axes(const Ints& axes, std::size_t rank) {
  Ints sorted;
  for (const std::int64_t axis : axes) sorted.push_back(checked_axis(axis, rank));
  std::ranges::sort(sorted);
  if (std::ranges::adjacent_find(sorted) != sorted.end()) {
    fail("expected distinct axes, got [{}]", fmt::join(axes, ", "));
  }
  return sorted;
}

Ints reduction_axes(const Ints& axes, std::size_t rank) {
  const Ints sorted = distinct_axes(axes, std::max<std::size_t>(rank, 1));
  return axes.empty() || rank == 0 ? axis_range(0, rank) : sorted;
}

Ints axis_range(std::size_t begin, std::size_t end) {
  Ints axes(end - begin);
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

bool is_channels_last(std::string_view data_format) {
  if (data_format.starts_with("NC") || data_format == "AnyLayout") return false;
  if (data_format.starts_with('N') && data_format.ends_with('C')) return true;
  unsupported("the data format '{}'", data_format);
}

Dim count_along(Value x, const Ints& axes) {
  Dim count = 1;
  for (const std::int64_t axis : axes) count = count * x.size(axis);
  return count;
}

Shape sizes_along(Value x, std::size_t first, std::size_t count) {
  const Shape shape = x.shape();
  return {shape.begin() + first, shape.begin() + first + count};
}

Shape with_size(Shape shape, std::size_t axis, Dim size) {
  shape[axis] = std::move(size);
  return shape;
}

Shape without_axes(const Shape& shape, const Ints& axes) {
  Shape kept;
  for (const std::int64_t axis : axis_range(0, shape.size())) {
    if (std::ranges::find(axes, axis) == axes.end()) kept.push_back(shape[axis]);
  }
  return kept;
}

Shape spliced(Shape shape, std::size_t axis, std::size_t count, const Shape& sizes) {
  const auto place = shape.erase(shape.begin() + axis, shape.begin() + axis + count);
  shape.insert(place, sizes.begin(), sizes.end());
  return shape;
}

Value reshaped(Value x, const Shape& shape) {
  const Shape resolved = shapes(x).resolve(shape);
  return x.shape() == resolved ? x : prim::reshape(x, resolved);
}

Value with_rank(Value x, std::size_t rank) {
  return reshaped(x, spliced(x.shape(), 0, 0, Shape(rank - x.rank(), 1)));
}

Value permuted(Value x, const Ints& perm) {
  return perm == axis_range(0, x.rank()) ? x : prim::transpose(x, perm);
}

Value moved_axis(Value x, std::size_t from, std::size_t to) {
  Ints perm = axis_range(0, x.rank());
  perm.erase(perm.begin() + from);
  perm.insert(perm.begin() + to, static_cast<std::int64_t>(from));
  return permuted(x, perm);
}

Value slice_along(Value x, std::size_t axis, const Dim& start, const Dim& size, std::int64_t step) {
  if (start == 0 && step == 1 && size == x.size(axis)) return x;
  Ints steps(x.rank(), 1);
  steps[axis] = step;
  return prim::slice(x, with_size(Shape(x.rank(), 0), axis, start), steps,
                     with_size(x.shape(), axis, size));
}

Value each_repeated(Value x, std::size_t axis, const Dim& times) {
  const Shape shape = x.shape();
  const Value once = reshaped(x, spliced(shape, axis + 1, 0, {1}));
  return reshaped(broadcast_to(once, with_size(once.shape(), axis + 1, times)),
                  with_size(shape, axis, shape[axis] * times));
}

Value joined(const Values& parts, std::size_t axis) {
  Values kept = parts;
  std::erase_if(kept, [&](Value part) { return part.size(axis) == 0; });
  if (kept.empty()) return parts.front();
  return kept.size() == 1 ? kept.front() : prim::concat(kept, static_cast<std::int64_t>(axis));
}

Value gathered(Value x, Values indices, const Shape& shape) {
  for (Value& index : indices) index = broadcast_to(index, shape);
  return prim::gather(x, indices);
}

Value picked_along(Value x, std::size_t axis, Value index) {
  Values all;
  for (std::size_t other = 0; other < x.rank(); ++other) {
    all.push_back(other == axis ? index : iota_along(x.graph(), index.shape(), other));
  }
  return gathered(x, all, index.shape());
}

Value broadcast_to(Value x, const Shape& shape) {
  if (x.rank() > shape.size()) {
    fail("cannot broadcast {} to {}", x.type().str(), ir::to_string(shape));
  }
  const ir::ShapeEnv& env = shapes(x);
  const Shape target = env.resolve(shape);
  Shape source = spliced(x.shape(), 0, 0, Shape(shape.size() - x.rank(), 1));
  Ints open_axes;
  for (std::size_t axis = 0; axis < source.size(); ++axis) {
    if (env.known_equal(source[axis], target[axis])) continue;
    if (env.known_equal(source[axis], 1)) {
      source[axis] = 1;
    } else if (!source[axis].as_constant()) {
      open_axes.push_back(axis);
    }
  }
  x = reshaped(x, source);
  return source == target ? x : prim::broadcast(x, target, open_axes);
}

Values broadcast_together(Values values) {
  std::size_t rank = 0;
  for (const Value value : values) rank = std::max(rank, value.rank());
  Shape shape(rank, 1);
  for (Value& value : values) {
    value = with_rank(value, rank);
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (value.size(axis) == 1 || value.size(axis) == shape[axis]) continue;
      shape[axis] = shapes(value).broadcast(shape[axis], value.size(axis),
                                            fmt::format("the size of axis {}", axis));
    }
  }
  for (Value& value : values) value = broadcast_to(value, shape);
  return values;
}

Value only_element(Value x, std::string_view name) {
  shapes(x).require_equal(x.numel(), 1, fmt::format("the number of elements in {}", name));
  return reshaped(x, {});
}

Value along_axis(Value vector, Value like, std::size_t axis, std::string_view name) {
  require_shape(vector, {like.size(axis)}, name);
  return reshaped(vector, with_size(Shape(like.rank(), 1), axis, like.size(axis)));
}

Value sum_over(Value x, const Ints& axes) { return axes.empty() ? x : prim::reduce_sum(x, axes); }
Value max_over(Value x, const Ints& axes) { return axes.empty() ? x : prim::reduce_max(x, axes); }

Value mean_over(Value x, const Ints& axes) {
  return sum_over(x, axes) / size_value(x.graph(), count_along(x, axes), x.dtype());
}

Value binary(Value (*primitive)(Value, Value), Operand x, Operand y) {
  const Values both = broadcast_together({tensor_beside(x, y.value), tensor_beside(y, x.value)});
  return primitive(both[0], both[1]);
}

Value select(Value condition, Operand on_true, Operand on_false) {
  const Values all = broadcast_together(
      {condition, tensor_beside(on_true, on_false.value), tensor_beside(on_false, on_true.value)});
  return prim::select(all[0], all[1], all[2]);
}

}  // namespace canela::decomp
