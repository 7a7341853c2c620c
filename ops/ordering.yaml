# Ops that compare the elements along an axis. NaN comes after every number, and equal elements keep
# their order. The rules are in decomp/rules/ordering.cc.

argmax:
  doc: The first position of the largest element. NaN is passed over.
  operands: [x]
  attributes: &extreme
    axis: {type: int, default: 0, tensor: true}
    keepdims: &off {type: bool, default: false}
    flatten: *off
    dtype: {type: dtype, default: i64}
  legacy: [arg_max]
argmin:
  doc: The first position of the smallest element. NaN is passed over.
  operands: [x]
  attributes: *extreme
  legacy: [arg_min]
argsort:
  doc: The sorted elements, and the positions that they came from.
  operands: [x]
  attributes: {axis: &last {type: int, default: -1}, descending: *off}
  results: [out, indices]
  ignores: [stable]
topk:
  doc: The k largest or smallest elements in order, and their positions. An empty axis gives NaN and 0.
  operands: [x]
  attributes:
    k: {type: dim, default: 1, tensor: true}
    axis: *last
    largest: {type: bool, default: true}
  results: [out, indices]
  ignores: [sorted]
  legacy: [top_k_v2, top_k]
kthvalue:
  doc: The k-th smallest element, counting from 1, and its position.
  operands: [x]
  attributes: {k: {type: int, default: 1}, axis: *last, keepdim: *off}
  results: [out, indices]
mode:
  doc: The smallest of the most frequent elements, and its last position.
  operands: [x]
  attributes: {axis: *last, keepdim: *off}
  results: [out, indices]
median:
  doc: >-
    The middle element and its position; NaN if any is. Of two, `mode` takes their `avg` and both
    positions, or the `min`. No axes means all of them.
  operands: [x]
  attributes: &middle
    axis: {type: ints, default: []}
    keepdim: *off
    mode: {type: string, default: avg}
  results: [out, "medians?"]
  legacy: {defaults: {keepdim: true}}
nanmedian:
  doc: As `median`, of the elements that are not NaN.
  operands: [x]
  attributes: *middle
  results: [out, "medians?"]
  legacy: {medians: MedianIndex, defaults: {keepdim: true}}
searchsorted:
  doc: >-
    Where each value would go in an ascending row: before its equals, or with `right` after them. One
    that is not finite goes last.
  operands: [sorted_sequence, values]
  attributes: {out_int32: *off, right: *off}
