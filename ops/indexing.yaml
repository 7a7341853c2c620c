# Ops that read at computed positions. An index out of range is an error. The rules are in
# decomp/rules/indexing.cc.

gather:
  doc: The slices at `index` along an axis. A negative index counts from the end.
  operands: [x, index]
  attributes: {axis: {type: int, default: 0, tensor: true}}
  legacy: {ignores: [overwrite]}
index_select:
  doc: As `gather`, for a vector of indices.
  operands: [x, index]
  attributes: {axis: {type: int, default: 0}}
  legacy: {axis: dim}
gather_nd:
  doc: Each vector along the last axis of `index` picks along the leading axes of x.
  operands: [x, index]
take_along_axis:
  doc: One element for each of `indices`, which gives its position along the axis.
  operands: [arr, indices]
  attributes: {axis: int}
  legacy: {indices: Index, out: Result}
index_sample:
  doc: "`out[i, j] = x[i, index[i, j]]`."
  operands: [x, index]
embedding:
  doc: The row of `weight` for each id in x, or zeros for `padding_idx` unless that is -1.
  operands: [x, weight]
  attributes: {padding_idx: {type: int, default: -1}}
  ignores: [sparse]
  legacy:
    names: [lookup_table_v2]
    x: Ids
    weight: W
    ignores: [is_sparse, remote_prefetch, grad_inplace, trainer_id, slot, entry, table_class]
unfold:
  doc: Each sliding window of an NCHW image as a column. `paddings` is top, left, bottom, right.
  operands: [x]
  attributes:
    kernel_sizes: ints
    strides: {type: ints, default: [1, 1]}
    paddings: {type: ints, default: [0, 0, 0, 0]}
    dilations: {type: ints, default: [1, 1]}
