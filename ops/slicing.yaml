# Ops that cut tensors up or join them. The rules are in decomp/rules/slicing.cc.

slice:
  doc: Python's `start:end` on each of `axes`. Those in `decrease_axis` are indexed and dropped.
  operands: [input]
  attributes:
    axes: ints
    starts: &bounds {type: dims, tensor: true}
    ends: *bounds
    decrease_axis: &none {type: ints, default: []}
  view: true
strided_slice:
  doc: Python's `start:end:stride` on each of `axes`.
  operands: [x]
  attributes: {axes: ints, starts: *bounds, ends: *bounds, strides: *bounds}
  view: true
set_value_with_tensor:
  doc: x with a slice replaced by `values`, which are broadcast to it.
  operands: [x, values]
  attributes: &assignment
    starts: *bounds
    ends: *bounds
    steps: *bounds
    axes: ints
    decrease_axes: *none
    none_axes: *none
  inplace: {out: x}
  legacy: {values: ValueTensor, ignores: [dtype, shape]}
set_value:
  doc: As `set_value_with_tensor`, with constant values of the given shape.
  operands: [x]
  attributes: {<<: *assignment, shape: ints, values: scalars}
  inplace: {out: x}
  legacy:
    values: [fp16_values, fp32_values, fp64_values, int32_values, int64_values, bool_values]
    ignores: [dtype]

split:
  doc: Cuts an axis into parts of the given sizes, of which one may be -1.
  operands: [x]
  attributes: {sections: *bounds, axis: &axis {type: int, default: 0, tensor: true}}
  results: [out*]
split_with_num:
  doc: Cuts an axis into equal parts.
  operands: [x]
  attributes: {num: int, axis: *axis}
  results: [out*]
unbind:
  doc: One tensor for each position along an axis, without that axis.
  operands: [input]
  attributes: {axis: &fixed_axis {type: int, default: 0}}
  results: [out*]
  view: true
unstack:
  doc: As `unbind`. A positive `num` is the size of the axis.
  operands: [x]
  attributes: {axis: *fixed_axis, num: {type: int, default: 0}}
  results: [out*]
concat: {doc: Joins tensors along an axis., operands: [x*], attributes: {axis: *axis}}
stack: {doc: Joins tensors along a new axis., operands: [x*], attributes: {axis: *fixed_axis}}

flip:
  doc: Reverses the given axes.
  operands: [x]
  attributes: {axis: ints}
  legacy: {names: [flip, reverse], axis: dims}
roll:
  doc: Rotates each axis towards its end. With no axes it rotates the flattened tensor.
  operands: [x]
  attributes: {shifts: *bounds, axis: *none}
  legacy: {axis: dims}
pad:
  doc: Pads with one value. `paddings` has the amounts before and after each axis in turn.
  operands: [x]
  attributes: {paddings: ints, pad_value: {type: scalar, default: 0, tensor: true}}
pad3d:
  doc: >-
    Pads the width, height and depth of a 5-D tensor, each before and after. `mode` is constant,
    reflect, replicate or circular. A negative amount crops.
  operands: [x]
  attributes:
    paddings: *bounds
    mode: {type: string, default: constant}
    pad_value: {type: float, default: 0}
    data_format: {type: string, default: NCDHW}
  legacy: {pad_value: value}
