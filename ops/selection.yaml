# Ops whose result has a size that depends on the data. The rules are in decomp/rules/selection.cc.

nonzero:
  doc: The coordinates of each non-zero element, one in each row.
  operands: [condition]
  legacy: [where_index]
masked_select:
  doc: The vector of the elements where `mask` is true, after both are broadcast.
  operands: [x, mask]
repeat_interleave_with_tensor_index:
  doc: Repeats slice i along the axis `repeats[i]` times.
  operands: [x, repeats]
  attributes: {axis: {type: int, default: 0}, output_size: {type: int, default: -1}}
  legacy: {repeats: RepeatsTensor, axis: dim, ignores: [Repeats]}
unique:
  doc: >-
    The distinct elements, or slices along `axis`, in ascending order. Then where each first occurs,
    which of them each one of x is, and how often each occurs.
  operands: [x]
  attributes:
    axis: &axis {type: ints, default: []}
    dtype: &dtype {type: dtype, default: i64}
    is_sorted: {type: bool, default: true}
  results: [out, "indices?", "inverse?", "counts?"]
  ignores: [return_index, return_inverse, return_counts]
  legacy: {inverse: Index, defaults: {is_sorted: false}}
unique_consecutive:
  doc: As `unique`, but it merges only equal neighbours, and keeps their order.
  operands: [x]
  attributes: {axis: *axis, dtype: *dtype}
  results: [out, "index?", "counts?"]
  ignores: [return_inverse, return_counts]
bincount:
  doc: How often each of 0, 1, 2, ... occurs in x, or the sum of its weights.
  operands: [x, "weights?"]
  attributes: {minlength: {type: dim, default: 0, tensor: true}}
