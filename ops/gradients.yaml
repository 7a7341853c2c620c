stop_gradient:
  doc: x itself, through which no gradient flows.
  operands: [x]
  view: true
  inplace: {out: x}
  paddle: [share_data, stop_gradient]
grad:
  doc: The gradient of the sum of y with respect to each of `xs`. It is zeros where y does not depend on one.
  operands: [y, xs*]
  results: [out*]
  paddle: []
