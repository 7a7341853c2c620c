// The rules of ops/gradients.yaml.
#include "decomp/differentiate.h"
#include "decomp/pullback.h"
#include "decomp/rules.gen.h"

namespace canela::decomp::rules {

Value stop_gradient(Value x) { return detached(x); }

Values grad(Value y, const Values& xs) {
  floats(y, "y");
  for (const Value x : xs) floats(x, "xs");
  return gradients({y}, {filled(y.graph(), y.shape(), 1.0, y.dtype())}, xs);
}

}  // namespace canela::decomp::rules
