// The helpers that rules are written in. They wrap the primitives with broadcasting, C++ scalars
// and Paddle's conventions for axes. A `name` parameter names the operand in error messages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>

#include "ir/error.h"
#include "ir/graph.h"
#include "ir/prim.gen.h"

namespace canela::decomp {

using ir::Dim;
using ir::Floats;
using ir::Graph;
using ir::Ints;
using ir::is_float;
using ir::is_half;
using ir::is_integer;
using ir::Scalar;
using ir::Scalars;
using ir::Shape;
using ir::Value;
using ir::Values;
namespace prim = ir::prim;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

inline ir::ShapeEnv& shapes(Value x) { return x.graph().shapes(); }

// Dtypes

/// A cast, unless there is nothing to do.
Value as(Value x, DType dtype);
inline DType widened(DType dtype) { return ir::traits_of(dtype).accumulator; }
inline Value widen(Value x) { return as(x, widened(x.dtype())); }
/// The dtype in which Paddle combines these values. Throws if it refuses to.
DType promoted_dtype(const Values& values);
void require_same_dtype(Value x, Value y);
/// `x` with half types widened to float32. Throws unless it is floating-point.
Value floats(Value x, std::string_view name);
/// `x` as int64. Throws unless it has an integer dtype.
Value indices(Value x, std::string_view name);

// Constants

Value filled(Graph& graph, const Shape& shape, Scalar value, DType dtype);
/// A size as a 0-D tensor.
Value size_value(Graph& graph, const Dim& size, DType dtype = i64);
/// 0, 1, 2, ... along one axis of `shape`; the other axes have size 1.
Value iota_along(Graph& graph, const Shape& shape, std::size_t axis);

// Checks and sizes that only the data can settle

/// `x`, but the call fails wherever `is_valid`, which is broadcast to it, is false. `{}` in the
/// message stands for `limit`.
Value checked(Value x, Value is_valid, const std::string& message, const Dim& limit = 0);
/// The one element of an integer tensor as a size, which must not be negative. A call reads it
/// between two phases, so ops that need the size cannot fuse with the ops that compute it.
Dim observed_size(Value count, std::string_view what);

// Axes and shapes

void require_rank(Value x, std::size_t rank, std::string_view name);
void require_min_rank(Value x, std::size_t rank, std::string_view name);
void require_shape(Value x, const Shape& shape, std::string_view name);
/// `x` in `shape`, for an operand that Paddle's kernel reads as flat memory. If the ranks differ,
/// as with a column for a vector, only the number of elements must match.
Value read_as(Value x, const Shape& shape, std::string_view name);
/// For messages: "[2, 3] and [n, 4]".
std::string shapes_of(const Values& values);
/// Counts a negative axis from the end.
std::size_t checked_axis(std::int64_t axis, std::size_t rank);
/// The axes, checked and in ascending order. Throws if one repeats.
Ints distinct_axes(const Ints& axes, std::size_t rank);
/// The axes to reduce, ascending. An empty list means all, and a 0-D tensor accepts 0 and -1.
Ints reduction_axes(const Ints& axes, std::size_t rank);
Ints axis_range(std::size_t begin, std::size_t end);
/// Reads a `data_format` such as "NCHW" or "NHWC".
bool is_channels_last(std::string_view data_format);
/// The number of elements that a reduction over `axes` combines.
Dim count_along(Value x, const Ints& axes);
Shape sizes_along(Value x, std::size_t first, std::size_t count);
Shape with_size(Shape shape, std::size_t axis, Dim size);
Shape without_axes(const Shape& shape, const Ints& axes);
/// `shape` with `count` axes from `axis` on replaced by `sizes`.
Shape spliced(Shape shape, std::size_t axis, std::size_t count, const Shape& sizes);

// Movement. Reshapes, transposes and slices add no primitive where nothing would change.

Value reshaped(Value x, const Shape& shape);
Value with_rank(Value x, std::size_t rank);  // Adds leading axes.
Value permuted(Value x, const Ints& perm);
Value moved_axis(Value x, std::size_t from, std::size_t to);
Value slice_along(Value x, std::size_t axis, const Dim& start, const Dim& size,
                  std::int64_t step = 1);
inline Value reversed(Value x, std::size_t axis) {
  return slice_along(x, axis, x.size(axis) - 1, x.size(axis), -1);
}
/// Repeats each slice along the axis `times` in a row, as `numpy.repeat` does.
Value each_repeated(Value x, std::size_t axis, const Dim& times);
/// A concat, without the parts that are empty at compile time.
Value joined(const Values& parts, std::size_t axis);
/// `x[indices[0], indices[1], ...]`, with each index broadcast to `shape`.
Value gathered(Value x, Values indices, const Shape& shape);
/// One element of `x` for each of `index`, which gives its position along `axis`.
Value picked_along(Value x, std::size_t axis, Value index);
/// Adds leading axes as needed.
Value broadcast_to(Value x, const Shape& shape);
Values broadcast_together(Values values);
/// The one element of `x`, as a 0-D tensor.
Value only_element(Value x, std::string_view name);
/// A vector laid along one axis of `like`, with size 1 on the others.
Value along_axis(Value vector, Value like, std::size_t axis, std::string_view name);

// Reductions over ascending axes, which stay with size 1

Value sum_over(Value x, const Ints& axes);
Value mean_over(Value x, const Ints& axes);
Value max_over(Value x, const Ints& axes);

// Elementwise arithmetic, with broadcasting

/// A tensor, or a C++ number that takes the dtype of the tensor beside it.
struct Operand {
  // NOLINTBEGIN(*-explicit-*): rules read `2 * x + 0.5`
  Operand(Value value) : value(value) {}
  Operand(double number) : number(number) {}
  Operand(std::int64_t number) : number(number) {}
  Operand(int number) : number(std::int64_t{number}) {}
  // NOLINTEND(*-explicit-*)

  Value value;
  Scalar number;
};

Value binary(Value (*primitive)(Value, Value), Operand x, Operand y);
/// One of the two choices must be a tensor.
Value select(Value condition, Operand on_true, Operand on_false);

inline Value operator-(Value x) { return prim::neg(x); }
inline Value operator~(Value x) { return prim::bit_not(x); }
inline Value operator+(Operand x, Operand y) { return binary(prim::add, x, y); }
inline Value operator-(Operand x, Operand y) { return binary(prim::sub, x, y); }
inline Value operator*(Operand x, Operand y) { return binary(prim::mul, x, y); }
inline Value operator/(Operand x, Operand y) { return binary(prim::div, x, y); }
inline Value operator%(Operand x, Operand y) { return binary(prim::rem, x, y); }
inline Value operator&(Operand x, Operand y) { return binary(prim::bit_and, x, y); }
inline Value operator|(Operand x, Operand y) { return binary(prim::bit_or, x, y); }
inline Value operator^(Operand x, Operand y) { return binary(prim::bit_xor, x, y); }
inline Value operator<<(Operand x, Operand y) { return binary(prim::shift_left, x, y); }
inline Value operator>>(Operand x, Operand y) { return binary(prim::shift_right, x, y); }
inline Value operator<(Operand x, Operand y) { return binary(prim::lt, x, y); }
inline Value operator<=(Operand x, Operand y) { return binary(prim::le, x, y); }
inline Value operator>(Operand x, Operand y) { return y < x; }
inline Value operator>=(Operand x, Operand y) { return y <= x; }
// `==` on Values compares the handles.
inline Value eq(Operand x, Operand y) { return binary(prim::eq, x, y); }
inline Value ne(Operand x, Operand y) { return binary(prim::ne, x, y); }
inline Value larger(Operand x, Operand y) { return binary(prim::max, x, y); }
inline Value smaller(Operand x, Operand y) { return binary(prim::min, x, y); }
inline Value clamp(Value x, Operand low, Operand high) { return smaller(larger(x, low), high); }

}  // namespace canela::decomp
