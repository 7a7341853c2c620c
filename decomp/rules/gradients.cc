// The rules of ops/gradients.yaml.
#include "decomp/autodiff/differentiate.h"
#include "decomp/autodiff/pullback.h"
#include "decomp/rules.gen.h"

namespace canela::decomp::rules {

Value stop_gradient(Value x) { return detached(x); }

Values grad(Value y, const Values& xs) {
  floats(y, "y");
  for (const Value x : xs) floats(x, "xs");
  return gradients({y}, {filled(y.graph(), y.shape(), 1.0, y.dtype())}, xs);
}

Values vjp(const Values& ys, const Values& cotangents, const Values& xs, const Values& stops) {
  if (cotangents.size() != ys.size())
    fail("expected a cotangent for each of {} 'ys', got {}", ys.size(), cotangents.size());
  for (const Value x : xs) floats(x, "xs");
  for (std::size_t i = 0; i < ys.size(); ++i) {
    floats(ys[i], "ys");
    require_same_dtype(ys[i], cotangents[i]);
    require_shape(cotangents[i], ys[i].shape(), "cotangents");
  }
  return gradients(ys, cotangents, xs, stops);
}

Value variable(Value x) {
  floats(x, "x");
  const Value own = differentiated_as(x, x);
  x.graph().add_variable(own);
  return own;
}

}  // namespace canela::decomp::rules
