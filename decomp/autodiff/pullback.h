// Custom gradients: a rule may override those of the primitives that compute its result.
#pragma once

#include <functional>

#include "decomp/vocabulary.h"

namespace canela::decomp {

/// `result`, differentiated by these pullbacks alone. A pullback with a null operand is dropped.
/// What a pullback returns is summed and cast to its operand's type; null stands for zeros.
Value with_gradient(Value result, ir::Pullbacks pullbacks);

inline Value with_gradient(Value result, Value operand, std::function<Value(Value)> apply) {
  return with_gradient(result, {{operand, std::move(apply)}});
}

/// `result`, with the gradient of `surrogate`, as in a straight-through estimator.
inline Value differentiated_as(Value result, Value surrogate) {
  return with_gradient(result, surrogate, std::identity());
}

/// `x`, which may be null, with no gradient.
inline Value detached(Value x) { return x ? with_gradient(x, {}) : x; }

/// Undoes a broadcast from `shape`, even where only the call tells which axes were repeated.
Value summed_to(Value cotangent, const Shape& shape);

/// For each position along ascending `axes` of `shape`, its row-major number among them.
Value numbered_along(Graph& graph, const Shape& shape, const Ints& axes);
/// The row-major number of the first element along `axes` that equals `best`. If `is_candidate` is
/// given, only the elements where it is true count.
Value first_match(Value x, Value best, const Ints& axes, Value is_candidate = {});
/// `best`, a reduction of x over `axes`, whose gradient all goes to the first element equal to it.
Value taken_from_first(Value best, Value x, const Ints& axes);

}  // namespace canela::decomp
