# Distances, and scaling by a norm. The rules are in decomp/rules/norms.cc.

dist:
  doc: The norm of order `p` of all of x - y.
  operands: [x, y]
  attributes: {p: {type: float, default: 2}}
  arithmetic: floating
l1_norm: {doc: The sum of all magnitudes., operands: [x], arithmetic: floating}
l2_normalize:
  doc: x / sqrt(sum(x * x) + epsilon) along an axis.
  operands: [x]
  attributes: {axis: {type: int, default: -1}, epsilon: {type: float, default: 1.0e-10}}
  ignores: [is_test]
  arithmetic: floating
  paddle: [norm]
renorm:
  doc: Scales down each slice along an axis whose norm of order `p` is above `max_norm`.
  operands: [x]
  attributes: {p: float, axis: int, max_norm: float}
  arithmetic: floating
  inplace: {out: x}
clip_by_norm:
  doc: Scales x down if its Euclidean norm is above `max_norm`.
  operands: [x]
  attributes: {max_norm: float}
  arithmetic: floating
spectral_norm:
  doc: >-
    Divides a weight by its largest singular value, as a matrix with a row for each index of axis
    `dim`. That is estimated by power iteration from the singular vectors u and v.
  operands: [weight, u, v]
  attributes:
    dim: {type: int, default: 0}
    power_iters: {type: int, default: 1}
    eps: {type: float, default: 1.0e-12}
  arithmetic: floating
