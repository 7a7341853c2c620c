# Arithmetic on two or more tensors, which broadcast. The rules are in decomp/rules/arithmetic.cc.

add:
  doc: x + y.
  operands: [x, y]
  arithmetic: promoted
  inplace: {out: x}
  legacy: [elementwise_add]
subtract:
  doc: x - y.
  operands: [x, y]
  arithmetic: promoted
  inplace: {out: x}
  legacy: [elementwise_sub]
multiply:
  doc: x * y.
  operands: [x, y]
  arithmetic: promoted
  inplace: {out: x}
  legacy: [elementwise_mul]
divide:
  doc: x / y. Integers give float32.
  operands: [x, y]
  arithmetic: floating
  inplace: {out: x}
  legacy: [elementwise_div]
floor_divide:
  doc: x / y rounded down.
  operands: [x, y]
  arithmetic: promoted
  inplace: {out: x}
  legacy: [elementwise_floordiv]
remainder:
  doc: The remainder, with the sign of y.
  operands: [x, y]
  arithmetic: promoted
  inplace: {out: x}
  legacy: [elementwise_mod]
elementwise_pow: {doc: x to the y., operands: [x, y], arithmetic: promoted}
maximum:
  doc: The larger; NaN if either is.
  operands: [x, y]
  arithmetic: promoted
  legacy: [elementwise_max]
minimum:
  doc: The smaller; NaN if either is.
  operands: [x, y]
  arithmetic: promoted
  legacy: [elementwise_min]
fmax:
  doc: The larger, ignoring a NaN.
  operands: [x, y]
  arithmetic: promoted
  legacy: [elementwise_fmax]
fmin:
  doc: The smaller, ignoring a NaN.
  operands: [x, y]
  arithmetic: promoted
  legacy: [elementwise_fmin]
atan2:
  doc: "The angle of the point (y, x)."
  operands: [x, y]
  arithmetic: promoted
  legacy: {x: X1, y: X2}
copysign:
  doc: The magnitude of x with the sign of y.
  operands: [x, y]
  arithmetic: promoted
  inplace: {out: x}
heaviside:
  doc: 0 where x < 0, y where x is 0, and 1 where x > 0.
  operands: [x, y]
  arithmetic: promoted
  legacy: [elementwise_heaviside]
pow:
  doc: Raises each element to a fixed power.
  operands: [x]
  attributes: {y: {type: scalar, default: 1}}
  arithmetic: promoted
  inplace: {out: x}
  legacy: {y: factor}
scale:
  doc: "`x * scale + bias`, or `(x + bias) * scale`. Both numbers are converted to x's dtype."
  operands: [x]
  attributes:
    scale: {type: scalar, default: 1, tensor: true}
    bias: {type: float, default: 0}
    bias_after_scale: {type: bool, default: true}
  arithmetic: promoted
  inplace: {out: x}
clip:
  doc: Limits each element to [min, max], which must not be empty. NaN stays.
  operands: [x]
  attributes: {min: {type: scalar, tensor: true}, max: {type: scalar, tensor: true}}
  inplace: {out: x}
add_n:
  doc: The sum of tensors of one shape. A 0-D tensor goes with any that has one element.
  operands: [inputs*]
  arithmetic: promoted
  legacy: [sum]
lerp:
  doc: x + weight * (y - x).
  operands: [x, y, weight]
  arithmetic: floating
  inplace: {out: x}
trunc_divide:
  doc: x / y rounded towards zero.
  operands: [x, y]
  arithmetic: promoted
  inplace: {out: x}
increment:
  doc: Adds `value` to a tensor of one element.
  operands: [x]
  attributes: {value: {type: float, default: 1}}
  arithmetic: promoted
  inplace: {out: x}
  legacy: {value: step}
nextafter:
  doc: The number next to x in the direction of y, in float32 or float64.
  operands: [x, y]
