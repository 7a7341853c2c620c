# Scans along an axis. An `exclusive` scan leaves out the element itself, and a `reverse` scan
# starts from the end. The rules are in decomp/rules/cumulative.cc.

cumsum:
  doc: The running sum.
  operands: [x]
  attributes:
    axis: {type: int, default: -1, tensor: true}
    flatten: &off {type: bool, default: false}
    exclusive: *off
    reverse: *off
  inplace: {out: x}
cumprod:
  doc: The running product.
  operands: [x]
  attributes: {dim: int, exclusive: *off, reverse: *off}
  inplace: {out: x}
logcumsumexp:
  doc: log(cumsum(exp(x))), without overflow.
  operands: [x]
  attributes: {axis: &last {type: int, default: -1}, flatten: *off, exclusive: *off, reverse: *off}
  arithmetic: floating
cummax:
  doc: The largest so far, or NaN from the first one on, and its last position.
  operands: [x]
  attributes: &extreme {axis: *last, dtype: {type: dtype, default: i64}}
  results: [out, indices]
cummin:
  doc: As `cummax`, for the smallest.
  operands: [x]
  attributes: *extreme
  results: [out, indices]
