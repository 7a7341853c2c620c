# Ops that write at computed positions. A negative index counts from the end, one out of range is an
# error, and the last write to a place wins. The rules are in decomp/rules/scattering.cc.

scatter:
  doc: x with row `index[k]` replaced by row k of `updates`, or without `overwrite` by the sum of such rows.
  operands: [x, index, updates]
  attributes: {overwrite: {type: bool, default: true}}
  inplace: {out: x}
  legacy: {index: Ids}
scatter_nd_add:
  doc: Adds `updates` to the slices that `gather_nd` would read.
  operands: [x, index, updates]
  inplace: {out: x}
index_add:
  doc: Adds slice k of `add_value` to slice `index[k]` along the axis.
  operands: [x, index, add_value]
  attributes: {axis: {type: int, default: 0}}
  inplace: {out: x}
index_put:
  doc: "`x[indices] = value`, or `+=` with `accumulate`. Each index holds integers, or is a mask."
  operands: [x, indices*, value]
  attributes: {accumulate: {type: bool, default: false}}
  inplace: {out: x}
put_along_axis:
  doc: >-
    Writes `values` to the elements that `take_along_axis` would read. `reduce` is assign, add, mul,
    multiply, mean, amax or amin, and takes in the old element if `include_self`.
  operands: [arr, indices, values]
  attributes:
    axis: int
    reduce: {type: string, default: assign}
    include_self: {type: bool, default: true}
  inplace: {out: arr}
  legacy: {indices: Index, values: Value, out: Result}
histogram:
  doc: >-
    Counts the elements, or sums their weights, in equal bins from `min` to `max`. If those are equal
    the bins span the data.
  operands: [input, "weight?"]
  attributes:
    bins: {type: int, default: 100}
    min: {type: float, default: 0}
    max: {type: float, default: 0}
    density: {type: bool, default: false}
fill_diagonal:
  doc: x with one value on a diagonal. With `wrap` it starts again further down a tall matrix.
  operands: [x]
  attributes:
    value: {type: float, default: 0}
    offset: {type: int, default: 0}
    wrap: {type: bool, default: false}
  inplace: {out: x}
