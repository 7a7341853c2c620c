pow:
  doc: Raises each element to a fixed power.
  operands: [x]
  attributes: {y: {type: scalar, default: 1}}
  inplace: {out: x}
