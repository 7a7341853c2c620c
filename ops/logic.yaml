# Comparisons, boolean algebra and selection. The rules are in decomp/rules/logic.cc.

equal: {doc: x == y., operands: [x, y], arithmetic: promoted}
not_equal: {doc: x != y., operands: [x, y], arithmetic: promoted}
less_than: {doc: x < y., operands: [x, y], arithmetic: promoted}
less_equal: {doc: x <= y., operands: [x, y], arithmetic: promoted}
greater_than: {doc: x > y., operands: [x, y], arithmetic: promoted}
greater_equal: {doc: x >= y., operands: [x, y], arithmetic: promoted}
isnan: {doc: Whether x is NaN., operands: [x], legacy: [isnan_v2]}
isinf: {doc: Whether x is infinite., operands: [x], legacy: [isinf_v2]}
isfinite: {doc: Whether x is neither NaN nor infinite., operands: [x], legacy: [isfinite_v2]}
isclose:
  doc: Whether the distance between x and y is at most `atol + rtol * abs(y)`.
  operands: [x, y]
  attributes: &tolerances
    rtol: {type: scalar, default: 1.0e-5, tensor: true}
    atol: {type: scalar, default: 1.0e-8, tensor: true}
    equal_nan: {type: bool, default: false}
  arithmetic: floating
  legacy: &other {y: Other}
allclose:
  doc: Whether `isclose` holds everywhere.
  operands: [x, y]
  attributes: *tolerances
  legacy: *other
equal_all: {doc: Whether x and y have the same shape and elements., operands: [x, y]}
is_empty: {doc: Whether x has no elements., operands: [x]}

logical_and: {doc: Whether both are non-zero., operands: [x, y]}
logical_or: {doc: Whether either is non-zero., operands: [x, y]}
logical_xor: {doc: Whether just one is non-zero., operands: [x, y]}
logical_not: {doc: Whether x is zero., operands: [x]}
bitwise_and: {doc: Bitwise and., operands: [x, y], inplace: {out: x}}
bitwise_or: {doc: Bitwise or., operands: [x, y], inplace: {out: x}}
bitwise_xor: {doc: Bitwise exclusive or., operands: [x, y], inplace: {out: x}}
bitwise_not: {doc: Inverts every bit., operands: [x], inplace: {out: x}}
bitwise_left_shift:
  doc: x << y. A negative y, or one of the number of bits or more, shifts every bit out.
  operands: [x, y]
  ignores: [is_arithmetic]
  inplace: {out: x}
bitwise_right_shift:
  doc: As `bitwise_left_shift`, to the right. With `is_arithmetic` the sign stays.
  operands: [x, y]
  attributes: {is_arithmetic: {type: bool, default: true}}
  inplace: {out: x}

where: {doc: "x where the condition holds, else y.", operands: [condition, x, y], inplace: {out: x}}
masked_fill:
  doc: "`value` where the mask holds, else x."
  operands: [x, mask, value]
  inplace: {out: x}
multiplex:
  doc: Row i of the input that `index[i]` names. An index out of range is an error.
  operands: [inputs*, index]
  legacy: {index: Ids}
