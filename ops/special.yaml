# Special functions, computed in float64. The rules are in decomp/rules/special.cc.

lgamma:
  doc: The logarithm of the gamma function's magnitude.
  operands: [x]
  arithmetic: floating
  inplace: {out: x}
  paddle: [lgamma, gammaln]
digamma: {doc: The derivative of `lgamma`., operands: [x], arithmetic: floating, inplace: {out: x}}
erfinv:
  doc: The inverse of `erf`. As in Paddle, it is infinite from -1 and 1 outwards.
  operands: [x]
  arithmetic: floating
  inplace: {out: x}
i0:
  doc: The modified Bessel function of the first kind, of order 0.
  operands: [x]
  arithmetic: floating
  inplace: {out: x}
i0e: {doc: i0(x) * exp(-abs(x))., operands: [x], arithmetic: floating}
i1: {doc: "As `i0`, of order 1.", operands: [x], arithmetic: floating}
i1e: {doc: i1(x) * exp(-abs(x))., operands: [x], arithmetic: floating}
