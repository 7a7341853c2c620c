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
vjp:
  doc: >-
    The vector-Jacobian product: the gradient of each of `xs`, given a cotangent for each of `ys`. None passes on from `stops` to what
    computed them.
  operands: [ys*, cotangents*, xs*, stops*]
  results: [out*]
variable:
  doc: x itself. The backward pass that the Paddle plugin compiles gives its gradient, and passes none on to x.
  operands: [x]
