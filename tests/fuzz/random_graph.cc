#include "tests/fuzz/random_graph.h"

#include <algorithm>
#include <cmath>

#include "ir/interpreter/scalar_eval.h"
#include "ir/prim.gen.h"
#include "tests/fuzz/random_builder.h"

namespace canela::fuzz {

namespace prim = ir::prim;

namespace {

constexpr int kCalls = 6;
// Enough for threads and split reductions.
constexpr std::int64_t kLarge = 110'000;
constexpr std::int64_t kMaxSmall = 6'000;
constexpr double kInputBound = 4;

}  // namespace

RandomGraph random_graph(std::uint64_t seed) { return RandomBuilder(seed).build(); }

RandomGraph RandomBuilder::build() {
  result_.graph = std::make_shared<ir::Graph>();
  std::vector<Term>& terms = result_.terms;
  // Half of the graphs start with a product or an image, while the sizes are still plain.
  const int start = below(6);
  const Shape shape = choose_sizes(/*is_image=*/start < 2);
  result_.calls.resize(sizes_.size());
  terms.push_back(input(some_dtype(), shape));
  for (int steps = 2 + below(one_in(4) ? 20 : 9); steps > 0; --steps) {
    const Term x = one_in(5) ? terms[below(terms.size())] : terms.back();
    const bool is_first = terms.size() == 1 && steps > 1;
    const Term y = !is_first || start > 2 ? step(x)
                   : start == 2           ? matmul(x)
                   : one_in(4)            ? pool(x)
                                          : convolve(x, /*is_channels_first=*/true);
    const bool is_tame =
        !ir::is_float(y.value.dtype()) || (y.bound < 1e7 && y.error <= y.bound / 8);
    const bool overflows = y.value.dtype() == f16 && y.bound > 6e4;
    if (is_tame && !overflows && y.value.rank() <= 6 && largest(y.value.numel()) <= kMaxElements) {
      terms.push_back(y);
    }
  }
  result_.outputs = {terms.back()};
  while (one_in(2) && result_.outputs.size() < 5) {
    result_.outputs.push_back(terms[below(terms.size())]);
  }
  return std::move(result_);
}

// The first input's shape. The first call has a size of 0, the second one of 1, and the last may be
// large.
ir::Shape RandomBuilder::choose_sizes(bool is_image) {
  const bool has_one_call = one_in(4);
  const bool has_large_call = one_in(3);
  const int rank = is_image ? pick({3, 4, 4, 4, 4, 5}) : pick({1, 2, 2, 2, 3, 3, 3, 4, 4});
  Shape shape;
  std::int64_t fixed = 1;
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t size = pick({1, 2, 3, 4, 4, 5, 6, 8, 12, 16, 17, 24, 32, 49, 64, 96});
    if ((one_in(2) || (is_image && axis == 1)) && axis > 0 && fixed * size <= kMaxSmall / 4) {
      shape.emplace_back(size);
      fixed *= size;
    } else if (!free_symbols_.empty() && one_in(10)) {
      shape.push_back(free_symbols_.back());
    } else {
      free_symbols_.push_back(Dim::symbol(std::string(1, static_cast<char>('a' + axis))));
      shape.push_back(free_symbols_.back());
    }
  }
  if (!is_image && one_in(4)) std::swap(shape.front(), shape.back());

  for (int call = 0; call < kCalls; ++call) {
    ir::Bindings& sizes = sizes_.emplace_back();
    const auto any_size = [&]() -> auto& {
      return sizes[free_symbols_[below(free_symbols_.size())].str()];
    };
    const auto elements = [&] { return evaluate(product(shape), sizes); };
    for (const Dim& symbol : free_symbols_) {
      sizes[symbol.str()] =
          pick({1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 65, 130, 257});
    }
    while (elements() > kMaxSmall) {
      std::int64_t& size = any_size();
      size = (size + 1) / 2;
    }
    if (call < 2) any_size() = call;
    if (call == kCalls - 1 && has_large_call) {
      std::int64_t& longest = any_size();
      const bool only_longest = one_in(2);
      while (elements() < kLarge) {
        std::int64_t& size = only_longest ? longest : any_size();
        size += 1 + size / 8;
      }
    }
  }
  if (!has_one_call) return shape;
  const std::vector<std::int64_t> sizes = evaluate(shape, sizes_[one_in(20) ? 0 : kCalls - 1]);
  sizes_ = {{}};
  free_symbols_.clear();
  return {sizes.begin(), sizes.end()};
}

ir::Dim RandomBuilder::some_size() {
  if (!free_symbols_.empty() && one_in(3)) return free_symbols_[below(free_symbols_.size())];
  return pick({1, 1, 2, 2, 3, 4, 5, 8, 9, 16, 19});
}

DType RandomBuilder::some_dtype() {
  return one_in(2) ? f32 : pick({boolean, i8, i16, i32, i32, i64, i64, u8, f16, bf16, f64});
}

std::int64_t RandomBuilder::largest(const Dim& size) const {
  std::int64_t result = 0;
  for (const ir::Bindings& sizes : sizes_) result = std::max(result, evaluate(size, sizes));
  return result;
}

bool RandomBuilder::may_be_empty(const Dim& size) const { return largest(1 - size) == 1; }

// A symbol that equals `size` in every call, though only the calls show it.
ir::Dim RandomBuilder::new_symbol(const Dim& size, bool may_be_one) {
  const std::string name = "n" + std::to_string(sizes_.front().size());
  for (ir::Bindings& sizes : sizes_) {
    sizes[name] = may_be_one && one_in(2) ? 1 : evaluate(size, sizes);
  }
  return Dim::symbol(name);
}

Term RandomBuilder::input(DType dtype, const Shape& shape, const Dim& index_limit,
                          bool may_repeat) {
  Shape declared;
  ir::Ints open_axes;
  for (const Dim& size : shape) {
    const bool is_plain = size.as_constant() || (size.as_atom() && size.as_atom()->is_leaf());
    const bool is_open = may_repeat && !graph().inputs().empty() && one_in(12);
    if (is_open) open_axes.push_back(std::ssize(declared));
    declared.push_back(is_open || !is_plain ? new_symbol(size, is_open) : size);
  }
  const bool is_whole = one_in(2);
  const std::int64_t integer_range = dtype == boolean ? 1 : pick({3L, 100L, 1L << 40});
  for (std::size_t call = 0; call < sizes_.size(); ++call) {
    const Tensor tensor = ir::make_literal(dtype, evaluate(declared, sizes_[call]));
    const std::int64_t limit = evaluate(index_limit, sizes_[call]);
    std::uniform_int_distribution<std::int64_t> integer(limit > 0 ? 0 : -integer_range,
                                                        limit > 0 ? limit - 1 : integer_range);
    for (std::int64_t i = 0; i < tensor.numel(); ++i) {
      if (ir::is_float(dtype)) {
        const double real = kInputBound * ((static_cast<double>(random_() >> 11) * 0x1p-52) - 1);
        ir::store(tensor, i, is_whole ? std::rint(real) : real);
      } else {
        ir::store(tensor, i, integer(random_));
      }
    }
    result_.calls[call].push_back(tensor);
  }
  Value x = graph().add_input("x" + std::to_string(graph().inputs().size()), {dtype, declared});
  if (declared != shape) x = prim::broadcast(x, shape, open_axes);
  return {x, kInputBound, 0, is_whole};
}

// The input that it is drawn as stays unused.
Term RandomBuilder::constant(DType dtype, const Shape& shape) {
  const Term x = input(dtype, shape, 0, /*may_repeat=*/false);
  return moved(prim::constant(graph(), result_.calls.front().back()), x);
}

// An earlier value, a new input or a constant, often broadcast.
Term RandomBuilder::operand(DType dtype, const Shape& shape) {
  if (one_in(2)) {
    for (int attempt = 0; attempt < 4; ++attempt) {
      const Term x = result_.terms[below(result_.terms.size())];
      if (x.value.rank() != shape.size() || (attempt < 2 && x.value.shape() != shape)) continue;
      const Term fitted = fit(x, shape);
      if (fitted.value && (ir::is_float(dtype) || fitted.error == 0)) return cast(fitted, dtype);
    }
  }
  if (one_in(5)) {
    const double value = below(7) - 3;
    return {expand(prim::scalar(graph(), value, dtype), shape), 3, 0, true};
  }
  if (one_in(10) && !shape.empty()) return cast({iota(shape, below(shape.size()))}, dtype);
  Shape own = shape;
  if (one_in(2) || largest(product(shape)) > kMaxElements) {
    for (Dim& size : own) {
      if (one_in(2) || largest(product(own)) > kMaxElements) size = 1;
    }
  }
  const bool is_constant = is_static(own) && one_in(3) && largest(product(own)) <= 256;
  const Term x = is_constant ? constant(dtype, own) : input(dtype, own);
  return moved(expand(x.value, shape), x);
}

// `x` in another shape of its rank, by reducing and broadcasting, or nothing.
Term RandomBuilder::fit(Term x, const Shape& shape) {
  ir::Ints axes;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim size = x.value.size(axis);
    if (size != shape[axis] && size != 1) axes.push_back(static_cast<std::int64_t>(axis));
  }
  if (!axes.empty()) x = reduce(x, axes, /*is_broadcast_back=*/false);
  if (ir::is_float(x.value.dtype()) && x.bound > 1e3) return {};
  return moved(expand(x.value, shape), x);
}

ir::Value RandomBuilder::expand(Value x, const Shape& shape) {
  if (x.rank() != shape.size()) x = prim::reshape(x, Shape(shape.size(), 1));
  return x.shape() == shape ? x : prim::broadcast(x, shape);
}

ir::Value RandomBuilder::iota(const Shape& shape, std::size_t axis) {
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  return expand(prim::reshape(prim::iota(graph(), shape[axis]), line), shape);
}

ir::Value RandomBuilder::filled(Value like, double value) {
  return expand(prim::scalar(graph(), value, like.dtype()), like.shape());
}

ir::Value RandomBuilder::size_like(Value like, const Dim& size) {
  return expand(prim::cast(prim::dim(graph(), size), like.dtype()), like.shape());
}

Term RandomBuilder::step(const Term& x) {
  if (x.value.rank() == 0) return one_in(2) ? broadcast(x) : unary(x);
  // clang-format off
  switch (below(31)) {
    case 0: case 1: case 2: return reshape(x);
    case 3: case 4: return transpose(x);
    case 5: case 6: return slice(x);
    case 7: case 8: return concat(x);
    case 9: return broadcast(x);
    case 10: return gather(x);
    case 11: return unary(x);
    case 12: return one_in(3) ? compare(x) : cast(x, some_dtype());
    case 13: return select(x);
    case 14: case 15: return reduce(x, some_axes(x.value), /*is_broadcast_back=*/false);
    case 16: case 17: return binary(x, reduce(x, some_axes(x.value), /*is_broadcast_back=*/true));
    case 18: return one_in(2) ? softmax(x) : normalize(x);
    case 19: return split_and_join(x);
    case 20: case 21: return pool(x);
    case 22: return matmul(x);
    case 23: return convolve(x, /*is_channels_first=*/!one_in(3));
    case 24: case 25: return routine(x);
    case 26: case 27: return branch_and_join(x);
    default: return binary(x, operand(x.value.dtype(), x.value.shape()));
  }
  // clang-format on
}

}  // namespace canela::fuzz
