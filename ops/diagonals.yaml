# Diagonals and triangles. A positive `offset` is above the main diagonal. The rules are in
# decomp/rules/diagonals.cc.

diagonal:
  doc: Replaces two axes with a last one, which runs along their diagonal.
  operands: [x]
  attributes: &plane
    offset: &zero {type: int, default: 0}
    axis1: *zero
    axis2: &one {type: int, default: 1}
  view: true
trace:
  doc: The sum along `diagonal`.
  operands: [x]
  attributes: *plane
  legacy: {axis1: dim1, axis2: dim2}
diag:
  doc: The diagonal of a matrix, or a square matrix with a vector on its diagonal.
  operands: [x]
  attributes: {offset: *zero, padding_value: {type: float, default: 0}}
  legacy: [diag_v2]
diag_embed:
  doc: Lays the last axis along the diagonal of two new ones, with zeros around it.
  operands: [input]
  attributes: {offset: *zero, dim1: {type: int, default: -2}, dim2: {type: int, default: -1}}
fill_diagonal_tensor:
  doc: x with the elements of y in place of its `diagonal`.
  operands: [x, y]
  attributes: {offset: *zero, dim1: *zero, dim2: *one}
  inplace: {out: x}
tril_indices:
  doc: The rows, and below them the columns, of the elements that `tril` keeps.
  attributes: {rows: int, cols: int, offset: *zero, dtype: &index {type: dtype, default: i64}}
triu_indices:
  doc: The rows, and below them the columns, of the elements that `triu` keeps.
  attributes: {row: int, col: int, offset: *zero, dtype: *index}
