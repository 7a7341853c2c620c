// How a rule gives its result a gradient other than that of the primitives which compute it.
#pragma once

#include <functional>

#include "decomp/vocabulary.h"

namespace canela::decomp {

/// `result`, whose gradient goes through these pullbacks alone. One with a null operand is left
/// out. What a pullback gives is summed and cast to its operand's type; null stands for zeros.
Value with_gradient(Value result, ir::Pullbacks pullbacks);

inline Value with_gradient(Value result, Value operand, std::function<Value(Value)> apply) {
  return with_gradient(result, {{operand, std::move(apply)}});
}

/// `result`, with the gradient of `surrogate`.
inline Value differentiated_as(Value result, Value surrogate) {
  return with_gradient(result, surrogate, std::identity());
}

/// `x`, with no gradient. It may be null.
inline Value detached(Value x) { return x ? with_gradient(x, {}) : x; }

/// Undoes a broadcast from `shape`, even where only the call tells which axes were repeated.
Value summed_to(Value cotangent, const Shape& shape);

/// For each position along ascending `axes` of `shape`, its row-major number among them.
Value numbered_along(Graph& graph, const Shape& shape, const Ints& axes);
/// The number of the first element along `axes` that equals `best`.
/// If given, `is_candidate` leaves the others out.
Value first_match(Value x, Value best, const Ints& axes, Value is_candidate = {});
/// `best`, a reduction of x over `axes`, whose gradient all goes to the first element equal to it.
Value taken_from_first(Value best, Value x, const Ints& axes);

}  // namespace canela::decomp
