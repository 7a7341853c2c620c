# Reductions. An empty `axis` means every axis. The rules are in decomp/rules/reduction.cc.

sum:
  doc: The sum, after converting to `dtype`. By default bool and int32 give int64.
  operands: [x]
  attributes:
    axis: &axis {type: ints, default: [], tensor: true}
    keepdim: &off {type: bool, default: false}
    dtype: {type: dtype, optional: true}
  legacy: {names: [reduce_sum], <<: &dim {axis: dim, defaults: {axis: [0]}}}
reduce_as:
  doc: The `sum` over the axes along which `target` would be broadcast to x.
  operands: [x, target]
mean:
  doc: The mean; NaN over no elements. That of integers is rounded towards zero.
  operands: [x]
  attributes: {axis: *axis, keepdim: *off}
  arithmetic: promoted
  legacy: {names: [reduce_mean], <<: *dim}
mean_all: {doc: The mean of every element., operands: [x], arithmetic: promoted, legacy: [mean]}
prod:
  doc: The product.
  operands: [x]
  attributes: {axis: *axis, keepdim: *off, reduce_all: *off}
  arithmetic: promoted
  legacy: {names: [reduce_prod], <<: *dim}
max:
  doc: The largest; NaN if any is. An empty axis is an error.
  operands: [x]
  attributes: {axis: *axis, keepdim: *off}
  legacy: {names: [reduce_max], <<: *dim}
min:
  doc: The smallest; NaN if any is. An empty axis is an error.
  operands: [x]
  attributes: {axis: *axis, keepdim: *off}
  legacy: {names: [reduce_min], <<: *dim}
amax:
  doc: As `max`.
  operands: [x]
  attributes: {axis: &fixed_axis {type: ints, default: []}, keepdim: *off}
  legacy: {names: [reduce_amax], <<: *dim}
amin:
  doc: As `min`.
  operands: [x]
  attributes: {axis: *fixed_axis, keepdim: *off}
  legacy: {names: [reduce_amin], <<: *dim}
all:
  doc: Whether every element is non-zero.
  operands: [x]
  attributes: {axis: *fixed_axis, keepdim: *off}
  legacy: {names: [reduce_all], <<: *dim}
any:
  doc: Whether some element is non-zero.
  operands: [x]
  attributes: {axis: *fixed_axis, keepdim: *off}
  legacy: {names: [reduce_any], <<: *dim}

logsumexp:
  doc: log(sum(exp(x))), without overflow.
  operands: [x]
  attributes: {axis: *fixed_axis, keepdim: *off, reduce_all: *off}
  arithmetic: floating
  legacy: {axis: dim}
p_norm:
  doc: The vector norm of order `porder` along one axis, or over all of them if `asvector`.
  operands: [x]
  attributes:
    porder: {type: float, default: 2}
    axis: {type: int, default: -1}
    keepdim: *off
    asvector: *off
  ignores: [epsilon]
  arithmetic: floating
frobenius_norm:
  doc: The square root of the sum of squares.
  operands: [x]
  attributes: {axis: *axis, keep_dim: *off, reduce_all: *off}
  arithmetic: floating
  legacy: *dim
squared_l2_norm:
  doc: The sum of all squares, with shape [1].
  operands: [x]
  arithmetic: floating
variance:
  doc: The mean squared deviation from the mean.
  operands: [x]
  attributes: {axis: *fixed_axis, keepdim: *off}
  arithmetic: floating
