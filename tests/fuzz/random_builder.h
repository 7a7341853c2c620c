#pragma once

#include <algorithm>

#include "tests/fuzz/dice.h"
#include "tests/fuzz/random_graph.h"

namespace canela::fuzz {

/// No value is larger in any call.
inline constexpr std::int64_t kMaxElements = 600'000;

/// Grows a RandomGraph. The sizes of the calls are chosen first, so each step can see how large
/// its result gets and whether it is ever empty.
class RandomBuilder : Dice {
 public:
  explicit RandomBuilder(std::uint64_t seed) : Dice(seed) {}
  RandomGraph build();

 private:
  using Dim = ir::Dim;
  using Shape = ir::Shape;
  using Value = ir::Value;

  // Sizes and operands, in random_graph.cc.
  Shape choose_sizes(bool is_image);
  Dim some_size();
  DType some_dtype();
  std::int64_t largest(const Dim& size) const;
  bool may_be_empty(const Dim& size) const;
  Dim new_symbol(const Dim& size, bool may_be_one);
  Term input(DType dtype, const Shape& shape, const Dim& index_limit = 0, bool may_repeat = true);
  Term constant(DType dtype, const Shape& shape);
  Term operand(DType dtype, const Shape& shape);
  Term fit(Term x, const Shape& shape);
  Value expand(Value x, const Shape& shape);
  Value iota(const Shape& shape, std::size_t axis);
  Value filled(Value like, double value);
  Value size_like(Value like, const Dim& size);
  Term step(const Term& x);

  // Movement, in random_movement.cc.
  Term reshape(Term x);
  Term transpose(Term x);
  Term slice(Term x);
  Term slice_axis(Term x, std::size_t axis);
  Term broadcast(Term x);
  Term concat(Term x);
  Term split_and_join(Term x);
  Term gather(Term x);
  Value index(const Shape& shape, const Dim& limit);

  // Routines and sizes from data, in random_routines.cc.
  Term routine(Term x);
  Term scatter(const Term& x);
  Term scan(const Term& x);
  Term sort(const Term& x);
  Term search(const Term& x);
  Term compress(const Term& x);
  Term suppress(const Term& x);
  Term recur(const Term& x);
  Term decode(const Term& x);

  // Arithmetic, in random_arithmetic.cc.
  Term cast(Term x, DType dtype);
  Term clamp(Term x, double bound);
  Term unary(Term x);
  Term binary(const Term& x, const Term& y);
  Term compare(const Term& x);
  Term select(const Term& x);
  ir::Ints some_axes(Value x);
  Term reduce(Term x, const ir::Ints& axes, bool is_broadcast_back);
  Term softmax(Term x);
  Term normalize(Term x);

  Term contract(const Term& x, const Term& y, const ir::Ints& axes);

  // Windows and contractions, in random_contraction.cc.
  Term slide(Term x, const ir::Ints& axes, double fill, bool only_pads);
  Term pool(Term x);
  Dim some_columns(const Dim& terms_in_each);
  Term weights(DType dtype, const Shape& shape);
  Term matmul(Term x);
  Term convolve(Term x, bool is_channels_first);
  Term branch_and_join(Term x);
  Term epilogue(Term x, std::size_t channels);

  ir::Graph& graph() { return *result_.graph; }

  RandomGraph result_;
  /// The symbols' values in each call.
  std::vector<ir::Bindings> sizes_;
  /// The symbols that do not follow from others.
  Shape free_symbols_;
};

inline bool is_static(const ir::Shape& shape) {
  return std::ranges::all_of(shape,
                             [](const ir::Dim& size) { return size.as_constant().has_value(); });
}

/// `value` holds elements of `x` and `y`.
inline Term either(ir::Value value, const Term& x, const Term& y) {
  return {value, std::max(x.bound, y.bound), std::max(x.error, y.error), x.is_whole && y.is_whole};
}
inline Term moved(ir::Value value, const Term& x) { return either(value, x, x); }

}  // namespace canela::fuzz
